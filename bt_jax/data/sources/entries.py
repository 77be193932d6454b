"""What every source makes of a labelled slice."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

from bt_jax.core.spreadsheets import column_key
from bt_jax.core.types import Row
from bt_jax.data.sources.scans import Scan

SPLITS = {
    "train": ("train", "training"),
    "validation": ("validation", "val", "valid", "validate", "dev"),
    "test": ("test", "testing", "holdout"),
}
WHY_NOT_VOLUMES = (
    "most slices of a patient with a tumour show no tumour, so the label would be wrong for them"
)


@dataclass(frozen=True)
class Entry:
    scan: Scan
    index: int  # Which of the scan's rows.
    label: str
    split: str | None = None
    fold: int | None = None
    mask: Row | None = None
    # A manifest's cells by column. They take the place of the ID in the header.
    patient: Sequence[tuple[str, str]] = field(default=(), repr=False)

    @property
    def row(self) -> Row:
        return self.scan.rows[self.index]


@functools.cache  # It is asked again for every file.
def split_named(name: str) -> str | None:
    """The split that a folder or cell stands for: `Testing`, `val`, `train_set` and the like."""
    key = column_key(name).removesuffix("set").removesuffix("data").removesuffix("images")
    return next((split for split, names in SPLITS.items() if key in names), None)
