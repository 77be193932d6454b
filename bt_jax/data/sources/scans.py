"""From files to scans: a lone picture, a volume, or the files of one DICOM series in order."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from bt_jax.core.errors import UserError
from bt_jax.core.types import Row
from bt_jax.data.readers import OtherFileError, explained, read_header
from bt_jax.data.readers.files import is_folder, is_zip, walk
from bt_jax.data.readers.header import Header
from bt_jax.data.readers.messages import named


@dataclass(frozen=True)
class Scan:
    name: str  # Its path, and for a series its number.
    rows: list[Row]
    headers: list[Header]  # One for each row.

    @property
    def is_volume(self) -> bool:
        """Whether one file holds many slices."""
        return self.headers[0].slices > 1

    @property
    def is_stack(self) -> bool:
        """Whether the slices lie in different places, unlike pictures wrapped in one header."""
        first, last = self.headers[0].series, self.headers[-1].series
        return self.is_volume or bool(first and last and first.position != last.position)


@dataclass
class Survey:
    """Reads headers, and keeps account of every file that gives no row."""

    series: str | None = None  # The number of the DICOM series to keep, or words describing it.
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _series_kept: bool = False
    _series_left: list[Scan] = field(default_factory=list)

    def headers(self, path: str) -> dict[str, Header]:
        """The headers at a path that the user named, so that it must give an image."""
        try:
            with explained(path):
                if not is_folder(path):
                    return {path: read_header(path)}
            known_problems = len(self.problems)
            headers, others = self.folder(path)
            self.left_out(path, others, "that are not images")
            if not headers and len(self.problems) == known_problems:
                raise UserError(f"{path}: it holds no images. Check the path.")
            return headers
        except UserError as error:
            self.problems.append(str(error))
            return {}

    def folder(self, root: str) -> tuple[dict[str, Header], list[str]]:
        """The headers of the images under a folder or zip, and the paths of all else there."""
        with explained(root):
            paths = sorted(walk(root), key=path_order)
        headers, others, archives = {}, [], []
        for path in paths:
            try:
                if path.endswith("/"):
                    others.append(path)
                elif is_zip(path):
                    archives.append(path)
                else:
                    headers[path] = read_header(path)
            except OtherFileError:
                others.append(path)
            except UserError as error:
                self.problems.append(str(error))
        # A zip beside loose images is most often the download that they came from.
        if headers:
            return headers, others + archives
        for archive in archives:
            inner_headers, inner_others = self.folder(archive)
            headers.update(inner_headers)
            others += inner_others
        return headers, others

    def left_out(self, root: str, paths: Iterable[str], reason: str) -> None:
        files = [path.removeprefix(f"{root}/") for path in paths if not path.endswith("/")]
        if files:
            self.notes.append(f"Left out {len(files):,} file(s) {reason}: {named(files)}.")

    def scans(self, headers: dict[str, Header]) -> list[Scan]:
        """The files gathered into scans, without the DICOM series that were not chosen."""
        members: dict[object, list[str]] = defaultdict(list)
        for path, header in headers.items():
            series = header.series
            if series and header.slices == 1:
                members[Path(path).parent, header.patient, series.uid, series.number].append(path)
            else:
                members[path].append(path)
        scans, names = [], Counter[str]()
        for paths in members.values():
            scan = _scan(paths, headers)
            names[scan.name] += 1
            if names[scan.name] > 1:
                scan = Scan(f"{scan.name} #{names[scan.name]}", scan.rows, scan.headers)
            if self._is_chosen(scan):
                scans.append(scan)
        return scans

    def close(self) -> None:
        """Accounts for the choice of series, once every file has been seen."""
        if self.series is None:
            return
        left = [f"{scan.name} of {len(scan.rows)} slice(s)" for scan in self._series_left]
        if not self._series_kept:
            raise UserError(
                f"No DICOM series has the number or description {self.series!r}. "
                + (f"Choose among {named(left, 30)}." if left else "The data holds no DICOM.")
            )
        if left:
            self.notes.append(f"Left out {len(left):,} series that were not chosen: {named(left)}.")

    def _is_chosen(self, scan: Scan) -> bool:
        series = scan.headers[0].series
        if self.series is None or series is None:
            return True
        if self.series.isdecimal():
            chosen = int(self.series) == series.number
        else:
            chosen = self.series.casefold() in series.description.casefold()
        self._series_kept |= chosen
        if not chosen:
            self._series_left.append(scan)
        return chosen


def path_order(path: str) -> list[str]:
    """Sorts folder by folder, and alike whether or not a file system splits accents off."""
    return unicodedata.normalize("NFC", path).split("/")


def _scan(paths: list[str], headers: dict[str, Header]) -> Scan:
    first = headers[paths[0]]
    if len(paths) == 1:
        numbers = range(first.slices) if first.slices > 1 else [None]
        return Scan(paths[0], [Row(paths[0], n) for n in numbers], [first] * first.slices)

    def place(path: str) -> tuple[int, float, int]:
        series = headers[path].series
        assert series
        return series.plane or 0, round(series.position, 3), series.instance

    assert first.series
    paths = sorted(paths, key=place)
    number = "" if first.series.number is None else f" {first.series.number}"
    return Scan(
        name=f"{Path(paths[0]).parent} (series{number})",
        rows=[Row(path, n) for n, path in enumerate(paths)],
        headers=[headers[path] for path in paths],
    )
