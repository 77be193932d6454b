"""CSV input as spreadsheets save it, with every cell kept as text."""

import csv
import io
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer

from bt_jax.core.errors import UserError
from bt_jax.core.tables import unescape

MAX_BYTES = 2**30
_DELIMITERS = ",;\t"
_TITLE_LINES = 50  # How far down the header may lie.


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[str]  # As written in the header.
    rows: list[list[str]]  # Each as long as the header.
    lines: list[int]  # Where each row starts in the file, from 1.
    delimiter: str

    def index(self, name: str) -> int | None:
        """The position of a column, whatever the case and spacing of its name."""
        matches = [i for i, text in enumerate(self.columns) if column_key(text) == column_key(name)]
        if len(matches) > 1:
            raise UserError(f"{self.path} has {len(matches)} columns named {name!r}. Keep one.")
        return matches[0] if matches else None

    def column(self, name: str) -> list[str] | None:
        index = self.index(name)
        return None if index is None else [row[index] for row in self.rows]


def column_key(name: str) -> str:
    return re.sub(r"[\s_\-]+", "", name).casefold()


def read_table(path: str | Path, required: Sequence[str] = ()) -> Table:
    """Reads the rows below the header, which is the first line with the `required` columns."""
    path = Path(path)
    text = _read_text(path)
    reader = None
    try:
        delimiter, titles = _find_header(path, text, required)
        stream = io.StringIO(text, newline="")
        for _ in range(titles):
            stream.readline()
        reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
        line = titles + 1
        columns = _clean(next(reader))
        rows, lines = [], []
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
        where = path if reader is None else f"{path}, line {line}"
        raise UserError(f"{where}: not valid CSV ({error}). Check the quotes.") from None
    if not rows:
        raise UserError(f"{path} has a header and no rows. Add a row for each sample.")
    return Table(path=path, columns=columns, rows=rows, lines=lines, delimiter=delimiter)


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over the limit of {MAX_BYTES >> 30} GB for a table.")
        # The three encodings that Excel writes: "CSV UTF-8", "Unicode Text" and plain "CSV".
        text = charset_normalizer.from_path(
            path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
        ).best()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if text is None or "\0" in str(text):
        raise UserError(f'{path} is not a CSV file. In a spreadsheet, save it as "CSV UTF-8".')
    return str(text)


def _clean(cells: list[str]) -> list[str]:
    return [unescape(cell.strip()) for cell in cells]


def _find_header(path: Path, text: str, required: Sequence[str]) -> tuple[str, int]:
    """The delimiter, and the number of lines above the header."""
    top = list(itertools.islice(io.StringIO(text, newline=""), _TITLE_LINES))
    filled = {
        delimiter: [
            list(filter(None, _clean(next(csv.reader([line], delimiter=delimiter), []))))
            for line in top
        ]
        for delimiter in _DELIMITERS
    }
    wanted = set(map(column_key, required))
    candidates = []
    for delimiter, lines in filled.items():
        widths = sorted(len(cells) for cells in lines if cells)
        if not widths:
            raise UserError(f"{path} is empty. It needs a header, and a row for each sample.")
        # A title fills far fewer cells than the table below it.
        typical = widths[len(widths) // 2]
        is_wide = [2 * len(cells) > typical for cells in lines]
        for number, cells in enumerate(lines):
            found = len(wanted & set(map(column_key, cells)))
            if found or is_wide[number]:
                # Decimal commas split the rows too, but never the header.
                candidates.append(
                    (found, is_wide[number], len(cells) > 1, -number, len(cells), delimiter)
                )
    found, *_, negated_number, _, delimiter = max(candidates)
    if found < len(wanted):
        header = filled[delimiter][-negated_number]
        missing = [name for name in required if column_key(name) not in map(column_key, header)]
        raise UserError(
            f"{path} has no column named {' or '.join(map(repr, missing))}. Its header seems to "
            f"be line {1 - negated_number}: {', '.join(header)[:200]}. Rename or add a column."
        )
    return delimiter, -negated_number
