"""CSV output in which users' text stays text when a spreadsheet opens it."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from bt_jax.core.atomic import atomic
from bt_jax.core.types import Row

# Leading apostrophes are matched too, so that `unescape` undoes `escape` for every text.
_FORMULA = re.compile(r"(?!-\d+\Z)'*(\s*[=+\-@]|[\t\r\n])")


def escape(cell: Any) -> Any:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


def write_rows(stream: TextIO, rows: Iterable[Sequence[Any]]) -> None:
    csv.writer(stream, lineterminator="\n").writerows(map(escape, row) for row in rows)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with (
        atomic(path) as draft,
        draft.open("w", encoding="utf-8", errors="surrogateescape", newline="") as stream,
    ):
        write_rows(stream, [header])
        write_rows(stream, rows)


def write_row_table(path: Path, rows: Sequence[Row], columns: Mapping[str, Iterable[Any]]) -> None:
    """A line for each row: its `path`, then `columns`, then `slice` if any row has one."""
    table = {"path": [row.path for row in rows], **columns}
    if any(row.slice is not None for row in rows):
        table["slice"] = [row.slice for row in rows]
    write_csv(path, list(table), zip(*table.values(), strict=True))
