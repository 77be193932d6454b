"""CSV input as spreadsheets save it, with every cell kept as text."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bt_jax.core.errors import UserError
from bt_jax.core.tables import unescape

# Passing over a column of patients would leak them across a split, so its usual names all count.
GROUP_COLUMNS = (
    *("patient", "patient_id", "pid", "subject", "subject_id", "participant_id", "case_id"),
    *("group", "group_id"),
)
_MAX_BYTES = 2**30
_DELIMITERS = ",;\t"
_TITLE_LINES = 50  # How far down the header may lie.


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[str]  # As written in the header.
    rows: list[list[str]]  # Each as long as the header.
    lines: list[int]  # Where each row starts in the file, from 1.

    def index(self, name: str) -> int | None:
        """The position of a column, whatever the case and spacing of its name."""
        matches = [i for i, text in enumerate(self.columns) if column_key(text) == column_key(name)]
        if len(matches) > 1:
            raise UserError(f"{self.path} has {len(matches)} columns named {name!r}. Keep one.")
        return matches[0] if matches else None

    def column(self, name: str) -> list[str]:
        """A column that the table lacks has empty cells."""
        index = self.index(name)
        return ["" if index is None else row[index] for row in self.rows]


def column_key(name: str) -> str:
    return re.sub(r"[\s_\-]+", "", name).casefold()


def read_table(path: str | Path, required: Sequence[str]) -> Table:
    """Reads the rows below the header, which is the line with the `required` columns."""
    path = Path(path)
    text = io.StringIO(_read_text(path), newline="").readlines()
    rows, lines, line = [], [], 1
    try:
        delimiter, titles = _find_header(path, text[:_TITLE_LINES], required)
        reader = csv.reader(text[titles:], delimiter=delimiter, skipinitialspace=True, strict=True)
        line = titles + 1
        columns = _clean(next(reader))
        line = titles + reader.line_num + 1
        for cells in map(_clean, reader):
            if any(cells[len(columns) :]):
                raise UserError(
                    f"{path}, line {line}: {len(cells)} cells under a header of {len(columns)}. "
                    f"Put quotes around a cell that holds {delimiter!r}."
                )
            cells = cells[: len(columns)] + [""] * (len(columns) - len(cells))
            if any(cells) and cells != columns:  # Joined files repeat the header.
                rows.append(cells)
                lines.append(line)
            line = titles + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {line}: not valid CSV ({error}). Check the quotes."
        ) from None
    if not rows:
        raise UserError(f"{path} has a header and no rows. Add a row for each sample.")
    return Table(path=path, columns=columns, rows=rows, lines=lines)


def _read_text(path: Path) -> str:
    import charset_normalizer

    try:
        if path.stat().st_size > _MAX_BYTES:
            raise UserError(f"{path} is over the limit of {_MAX_BYTES >> 30} GB for a table.")
        # The three encodings that Excel writes: "CSV UTF-8", "Unicode Text" and plain "CSV". With
        # no sample to judge by, the first that fits is taken, however odd the text may look.
        text = charset_normalizer.from_path(
            path, cp_isolation=["utf_8", "utf_16", "cp1252"], steps=1, chunk_size=0
        ).best()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if text is None or "\0" in str(text):
        raise UserError(f'{path} is not a CSV file. In a spreadsheet, save it as "CSV UTF-8".')
    return str(text)


def _clean(cells: list[str]) -> list[str]:
    return [unescape(cell.strip()) for cell in cells]


def _find_header(path: Path, top: list[str], required: Sequence[str]) -> tuple[str, int]:
    """The delimiter, and the number of lines above the header."""
    candidates = []
    for number, line in enumerate(top):
        for delimiter in _DELIMITERS:
            cells = _clean(next(csv.reader([line], delimiter=delimiter)))
            if names := list(filter(None, cells)):
                missing = [one for one in required if column_key(one) not in map(column_key, names)]
                fit = (-len(missing), len(names) > 1)  # A title is one cell.
                candidates.append((fit, len(cells), delimiter, number, names, missing))
    if not candidates:
        raise UserError(f"{path} is empty. It needs a header, and a row for each sample.")
    # The widest line tells the delimiter, but the first is the header, or rows would be lost.
    best, _, delimiter, *_ = max(candidates, key=lambda one: one[:2])
    *_, number, names, missing = next(c for c in candidates if (c[0], c[2]) == (best, delimiter))
    if missing:
        raise UserError(
            f"{path} has no column named {' or '.join(map(repr, missing))}. Its header seems to "
            f"be line {number + 1}: {', '.join(names)[:200]}. Rename or add a column."
        )
    return delimiter, number
