"""CSV manifests: a row for each picture, or for the chosen slices of a volume or series."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from bt_jax.core.errors import UserError
from bt_jax.core.spreadsheets import GROUP_COLUMNS, Table, column_key, read_table
from bt_jax.core.types import Row
from bt_jax.data.class_names import class_key
from bt_jax.data.readers import mask_of, read_stack
from bt_jax.data.readers.messages import listed, named
from bt_jax.data.readers.orientation import AXIAL
from bt_jax.data.sources.entries import WHY_NOT_VOLUMES, Entry, split_named
from bt_jax.data.sources.scans import Scan, Survey

_COLUMNS = ("path", "label", "split", "fold", "mask", "mask_path", "slice", *GROUP_COLUMNS)
_WHOLE_NUMBER = re.compile(r"(\d{1,9})(?:[.,]0+)?")  # pandas writes 3.0 in a column with gaps.
_RANGE = re.compile(r"(\d{1,9})\s*[-–]\s*(\d{1,9})")

Cells = dict[str, str]


class _LineError(Exception):
    """A fault of the manifest itself, which skipping unreadable files does not excuse."""


def is_manifest(path: str) -> bool:
    suffixes = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")
    return path.lower().endswith(suffixes) and not Path(path).is_dir()


def manifest_entries(path: str, survey: Survey) -> list[Entry]:
    table = read_table(path, required=("path", "label"))
    known = set(map(column_key, _COLUMNS))
    if unused := [name for name in table.columns if name and column_key(name) not in known]:
        survey.notes.append(f"These columns of the manifest are not used: {named(unused, 10)}.")
    lines = dict(_lines(table))
    dropped = [line for line, cells in lines.items() if cells["split"].casefold() == "dropped"]
    if dropped:
        survey.notes.append(f"Left out {len(dropped):,} row(s) whose split is `dropped`.")
    for line in dropped:
        del lines[line]
    in_use = {name for name in ("split", "fold") if any(c[name] for c in lines.values())}
    files = _Files(table.path.parent, survey)
    entries: dict[Row, tuple[int, Entry]] = {}
    faults, repeats = [], []
    for line, cells in lines.items():
        try:
            for entry in _entries(cells, in_use, files):
                first_line, first = entries.setdefault(entry.row, (line, entry))
                if first_line != line and _claims(first) != _claims(entry):
                    raise _LineError(
                        f"{cells['path']} is described otherwise on line {first_line}. Keep one"
                    )
                if first_line != line:
                    repeats.append(str(line))
        except _LineError as fault:
            faults.append(f"line {line}: {fault}.")
    _refuse(table, faults)
    if repeats:
        survey.notes.append(f"Left out lines that repeat an earlier one: {named(repeats)}.")
    return [entry for _, entry in entries.values()]


def manifest_scans(path: str, survey: Survey) -> Iterator[tuple[Scan, list[int]]]:
    """The scans and slices that a manifest names, in its order. It needs no labels."""
    table = read_table(path, required=("path",))
    files = _Files(table.path.parent, survey)
    faults = []
    for line, cells in _lines(table):
        try:
            for scan in files.scans(cells["path"]):
                yield scan, _slices(cells["slice"] or "all", scan)
        except _LineError as fault:
            faults.append(f"line {line}: {fault}.")
    _refuse(table, faults)


class _Files:
    """Finds the files that cells name, reading each header once."""

    def __init__(self, folder: Path, survey: Survey) -> None:
        self._folder = str(folder.resolve())
        self._survey = survey
        self._scans: dict[str, list[Scan]] = {}

    def path(self, cell: str) -> str:
        text = os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111
        path = str(Path(self._folder, text))
        if ".." in text:  # The system must say where it leads, in case it follows a link.
            path = str(Path(path).parent.resolve() / Path(path).name)
        if path.isascii():
            return path
        # macOS writes an accent in a file's name as a character of its own, and Excel does not.
        forms = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
        return next(filter(os.path.lexists, forms), path)

    def scans(self, cell: str) -> list[Scan]:
        if not cell:
            raise _LineError("the path is empty. Fill it in, or remove the line")
        path = self.path(cell)
        if path not in self._scans:
            self._scans[path] = self._survey.scans(self._survey.headers(path))
        return self._scans[path]

    def mask_volume(self, path: str) -> list[bool] | None:
        """Which slices of a mask mark anything."""
        try:
            stack = read_stack(path, masks=True)
        except UserError as error:
            self._survey.problems.append(str(error))
            return None
        return [bool(mask_of(stack, Row(path, n)).any()) for n in range(len(stack))]


def _lines(table: Table) -> Iterator[tuple[int, Cells]]:
    for line, *cells in zip(table.lines, *map(table.column, _COLUMNS), strict=True):
        yield line, dict(zip(_COLUMNS, cells, strict=True))


def _refuse(table: Table, faults: list[str]) -> None:
    if faults:
        raise UserError(f"Cannot use the manifest {table.path}:\n{listed(faults, 20)}")


def _claims(entry: Entry) -> tuple[object, ...]:
    return class_key(entry.label), entry.split, entry.fold, entry.mask, entry.patient


def _entries(cells: Cells, in_use: set[str], files: _Files) -> Iterator[Entry]:
    for name in ("label", *sorted(in_use)):
        if not cells[name]:
            raise _LineError(f"the {name} is empty. Fill it in, or remove the line")
    split = split_named(cells["split"]) if cells["split"] else None
    if cells["split"] and split is None:
        raise _LineError(f"the split is {cells['split']!r}. Write train, validation or test")
    fold = _whole_number(cells["fold"], "fold") if cells["fold"] else None
    patient = [
        (name, unicodedata.normalize("NFC", cells[name])) for name in GROUP_COLUMNS if cells[name]
    ]
    mask = cells["mask"] or cells["mask_path"]
    scans = files.scans(cells["path"])
    if len(scans) > 1 and (mask or cells["slice"]):
        raise _LineError(
            f"{cells['path']} holds {named(scan.name for scan in scans)}. "
            "Choose one series, or give the path of one file"
        )
    for scan in scans:
        for index, mask_row in _choose(scan, cells["slice"], mask and files.path(mask), files):
            own_mask = scan.rows[index] if scan.headers[index].label else None
            yield Entry(
                scan,
                index,
                label=cells["label"],
                split=split,
                fold=fold,
                mask=mask_row or own_mask,
                patient=patient,
            )


def _choose(scan: Scan, cell: str, mask: str, files: _Files) -> list[tuple[int, Row | None]]:
    """The slices that the label is true of, each with its mask."""
    if len(scan.rows) == 1:
        in_volume = mask and _WHOLE_NUMBER.fullmatch(cell)
        number = _whole_number(cell, "slice") if in_volume else None
        return [(0, Row(mask, number) if mask else None)]
    if not mask:
        if not cell:
            raise _LineError(
                f"{scan.name} has {len(scan.rows)} slices, and {WHY_NOT_VOLUMES}. Give a `mask`, "
                "or a `slice` such as 40, 40-55 or all"
            )
        return [(index, None) for index in _slices(cell, scan)]
    marked = files.mask_volume(mask)
    if marked is None:
        return []
    if len(marked) == 1 and cell and len(chosen := _slices(cell, scan)) == 1:
        return [(chosen[0], Row(mask))]
    if len(marked) != len(scan.rows):
        raise _LineError(
            f"{scan.name} has {len(scan.rows)} slices and its mask {len(marked)}. "
            "Save the mask on the grid of the image"
        )
    series = scan.headers[0].series
    if series and series.plane not in (None, AXIAL):
        raise _LineError(
            f"{scan.name} is not axial, so its slices are not those of a mask volume. "
            "Convert it to NIfTI, or give a 2D mask for each file"
        )
    if not cell and not any(marked):
        raise _LineError(f"the mask {mask} is empty. Give a `slice` such as 40, 40-55 or all")
    chosen = _slices(cell, scan) if cell else [n for n, is_marked in enumerate(marked) if is_marked]
    return [(index, Row(mask, index)) for index in chosen]


def _slices(cell: str, scan: Scan) -> list[int]:
    count = len(scan.rows)
    if count == 1 or cell.casefold() == "all":
        return list(range(count))
    span = _RANGE.fullmatch(cell)
    first, last = map(int, span.groups()) if span else [_whole_number(cell, "slice")] * 2
    if not first <= last < count:
        raise _LineError(f"{scan.name} has slices 0 to {count - 1}, not {cell}. Choose among them")
    return list(range(first, last + 1))


def _whole_number(cell: str, column: str) -> int:
    match = _WHOLE_NUMBER.fullmatch(cell)
    if match is None:
        raise _LineError(f"the {column} is {cell!r}. Write a whole number, from 0")
    return int(match[1])
