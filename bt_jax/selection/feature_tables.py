"""Tables of features to compare optimisers on: a CSV file, or a run's `features/` folder."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from bt_jax.core.errors import UserError
from bt_jax.core.spreadsheets import GROUP_COLUMNS, Table, column_key, read_table

# A row number would give the class away in a table sorted by class. pandas leaves it unnamed.
_NOT_FEATURES = ("", "Unnamed: 0", "id", "index", "path", "slice", "split", "fold", *GROUP_COLUMNS)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+")


@dataclass(frozen=True)
class FeatureTable:
    name: str
    features: Float[np.ndarray, "row feature"]
    labels: np.ndarray
    groups: np.ndarray | None = None


def read_features(path: str | Path, label: str = "label") -> FeatureTable:
    """Reads a CSV file with a `label` column, a run folder, or a run's `features/` folder.

    Rows whose `split` is "dropped" are left out.
    """
    path = Path(path).expanduser().absolute()
    if path.is_dir():
        folder = path / "features" if (path / "features").is_dir() else path
        name = folder.parent.name if folder.name == "features" else folder.name
        table = read_table(folder / "rows.csv", required=("label",))
        features, labels = _read_matrix(folder / "features.npy", table), _labels(table, "label")
    else:
        name, table = path.stem, read_table(path, required=(label,))
        features, labels = _read_numbers(table, label), _labels(table, label)
    used = np.char.lower(table.column("split")) != "dropped"
    groups = _groups(table)
    return FeatureTable(
        name=name,
        features=features[used],
        labels=labels[used],
        groups=None if groups is None else groups[used],
    )


def _read_matrix(path: Path, rows: Table) -> np.ndarray:
    try:
        features = np.load(path)
    except (OSError, ValueError, EOFError) as error:
        raise UserError(f"Cannot read {path}: {error}. Give a finished run's folder.") from None
    if features.ndim != 2 or len(features) != len(rows.rows):
        raise UserError(
            f"{path} has shape {features.shape}, but {rows.path.name} lists {len(rows.rows)} rows. "
            "Use both files as the run wrote them."
        )
    return features


def _labels(table: Table, column: str) -> np.ndarray:
    labels = table.column(column)
    spellings: dict[str, str] = {}
    for line, label in zip(table.lines, labels, strict=True):
        if not label:
            raise UserError(f"{table.path}, line {line}: no {column}. Fill it in or drop the row.")
        if (first := spellings.setdefault(label.casefold(), label)) != label:
            raise UserError(
                f"{table.path}, line {line}: the class {label!r} is spelt {first!r} further up. "
                "Spell each class one way."
            )
    return np.array(labels)


def _groups(table: Table) -> np.ndarray | None:
    named = [name for name in GROUP_COLUMNS if table.index(name) is not None]
    if len(named) > 1:
        raise UserError(f"{table.path} groups its rows by {' and by '.join(named)}. Keep one.")
    if not named:
        return None
    numbers: dict[str | int, int] = {}
    cells = enumerate(table.column(named[0]))
    # A row with no group is a group of its own.
    return np.array(
        [numbers.setdefault(cell.casefold() or row, len(numbers)) for row, cell in cells]
    )


def _read_numbers(table: Table, label: str) -> np.ndarray:
    skipped = set(map(column_key, (label, *_NOT_FEATURES)))
    columns = [i for i, name in enumerate(table.columns) if column_key(name) not in skipped]
    if not columns:
        raise UserError(f"{table.path} has no feature columns. Add columns of numbers.")
    cells = [row[column] for row in table.rows for column in columns]
    decimal_comma = not any("." in cell for cell in cells) and any(
        "," in cell and not _THOUSANDS.fullmatch(cell) for cell in cells
    )

    def number(cell: str) -> float:
        try:
            return float(cell.replace(",", ".") if decimal_comma else cell)
        except ValueError:
            return np.nan

    features = np.fromiter(map(number, cells), float).reshape(len(table.rows), -1)
    if not np.isfinite(features).all():
        row, place = np.argwhere(~np.isfinite(features))[0]
        raise UserError(
            f"{table.path}, line {table.lines[row]}: {table.columns[columns[place]]} is "
            f"{table.rows[row][columns[place]]!r}. Every feature needs a finite number, with no "
            "thousands separator or unit. Correct the cell, or remove the row or column."
        )
    return features
