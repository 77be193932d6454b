"""Files on disk and inside zips, under one kind of path: `/data/archive.zip/yes/1.jpg`.

Zips are read in place, so outputs name the user's own file and nothing is unpacked by name.
"""

import errno
import functools
import os
import re
import shutil
import stat
import tempfile
import threading
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from bt_jax.data.readers.header import MAX_FILE_BYTES, UnreadableError

_CLUTTER = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "@eadir", "icon\r"}
_MAX_ZIP_DEPTH = 2  # figshare's download is a zip of zips.
_ZIP = re.compile(r"\.zip(?=/)", re.IGNORECASE)
_OPENING = threading.RLock()
_UTF8_FLAG = 1 << 11


class _Archive:
    def __init__(self, source: str | IO[bytes]) -> None:
        try:
            self.zip = zipfile.ZipFile(source)
            members = list(_named_members(self.zip))
        except zipfile.BadZipFile:
            raise UnreadableError("the zip is corrupt or cut short. Download it again") from None
        except UnicodeDecodeError:
            raise UnreadableError("the names in the zip are not UTF-8. Unzip it first") from None
        self.files: dict[str, zipfile.ZipInfo] = {}
        self.folders: set[str] = {""}
        for path, member in members:
            *folders, name = path.replace("\\", "/").split("/")
            folders = [folder for folder in folders if folder not in ("", ".", "..")]
            self.folders.update("/".join(folders[: n + 1]) for n in range(len(folders)))
            if name:
                self.files["/".join([*folders, name])] = member

    def open(self, name: str) -> IO[bytes]:
        if name not in self.files:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        member = self.files[name]
        _check_bytes(member.file_size)
        if member.flag_bits & 1:
            raise UnreadableError("the zip has a password. Unzip it first")
        if stat.S_ISLNK(member.external_attr >> 16):
            raise UnreadableError("the zip holds a link to it, not the file. Unzip it first")
        return self.zip.open(member)


def _named_members(archive: zipfile.ZipFile) -> Iterator[tuple[str, zipfile.ZipInfo]]:
    """Names are read as UTF-8, which macOS writes without the flag that says so."""
    for member in archive.infolist():
        if member.flag_bits & _UTF8_FLAG:
            yield member.filename, member
            continue
        try:
            yield member.orig_filename.encode("cp437").decode(), member
        except UnicodeDecodeError:
            if not member.is_dir():  # Python writes folders in a code page, and files in UTF-8.
                raise


def is_zip(path: str) -> bool:
    return path.lower().endswith(".zip") and not Path(path).is_dir()


def is_folder(path: str) -> bool:
    """True of a zip, and of a folder inside one, too."""
    if Path(path).is_dir() or is_zip(path):
        return True
    inside = _locate(path)
    return inside is not None and inside[1] in inside[0].folders


def open_file(path: str) -> IO[bytes]:
    try:
        status = os.stat(path)  # noqa: PTH116 - pathlib would cost more than the call itself.
    except (NotADirectoryError, FileNotFoundError):
        inside = _locate(path)
        if inside is None:
            raise
        return inside[0].open(inside[1])
    if not stat.S_ISREG(status.st_mode):  # Opening a pipe would wait for ever.
        raise UnreadableError("it is not a regular file. Give the path of an image")
    _check_bytes(status.st_size)
    return open(path, "rb")  # noqa: PTH123


def walk(root: str) -> Iterator[str]:
    """Everything under a folder or zip but system clutter. Folders end with a slash."""
    inside = (
        (_archive(root), "") if is_zip(root) else None if Path(root).is_dir() else _locate(root)
    )
    if inside is None:
        yield from _walk_disk(root, frozenset())
        return
    archive, folder = inside
    prefix = f"{folder}/" if folder else ""
    for name in [*(f"{name}/" for name in archive.folders if name), *archive.files]:
        below = name.removeprefix(prefix)
        if name.startswith(prefix) and below and not any(map(_is_clutter, below.split("/"))):
            yield f"{root}/{below}"


def _walk_disk(folder: str, ancestors: frozenset[Path]) -> Iterator[str]:
    real = Path(folder).resolve()
    if any(ancestor.is_relative_to(real) for ancestor in ancestors):  # A link back up the tree.
        return
    if ancestors:
        yield f"{folder}/"
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not _is_clutter(entry.name)]
    for entry in entries:
        # A broken link is yielded as a file, so that it is reported when it fails to open.
        if Path(entry).is_dir() if entry.is_symlink() else entry.is_dir():
            yield from _walk_disk(entry.path, ancestors | {real})
        else:
            yield entry.path


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _CLUTTER


def _check_bytes(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UnreadableError(f"it is over the limit of {MAX_FILE_BYTES >> 30} GB. Split it")


def _locate(path: str) -> tuple[_Archive, str] | None:
    """The innermost zip on a path, and the rest of the path."""
    for match in reversed(list(_ZIP.finditer(path))):
        if is_zip(path[: match.end()]):
            return _archive(path[: match.end()]), path[match.end() + 1 :]
    return None


def _archive(path: str) -> _Archive:
    outermost = next(file for file in (Path(path), *Path(path).parents) if file.exists())
    if outermost.is_dir():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
    status = outermost.stat()
    with _OPENING:
        return _open_archive(path, str(outermost), status.st_ctime_ns, status.st_size)


@functools.lru_cache(maxsize=32)
def _open_archive(path: str, outermost: str, *version: int) -> _Archive:
    """`version` is there to make a rewritten zip miss the cache."""
    if Path(path) == Path(outermost):
        return _Archive(path)
    if len(_ZIP.findall(path[len(outermost) :] + "/")) >= _MAX_ZIP_DEPTH:
        raise UnreadableError("zips are nested too deeply. Unzip it first")
    # Seeking in a compressed member starts again from its first byte, so take a copy.
    copy = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the archive.
    with open_file(path) as stream:
        shutil.copyfileobj(stream, copy)
    return _Archive(copy)
