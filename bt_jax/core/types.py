"""The records that parts hand to one another."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Int


@dataclass(frozen=True)
class Row:
    """One picture: a file, and for a volume or series the number of a slice, from 0."""

    path: str
    slice: int | None = None


@dataclass(frozen=True)
class Dataset:
    """Labelled rows as their source describes them. An optional column is None if absent."""

    rows: list[Row]
    labels: Int[np.ndarray, " row"]  # Indices into `classes`.
    classes: list[str]
    patients: Int[np.ndarray, " row"] | None = None  # Numbers, never IDs; -1 where unknown.
    splits: np.ndarray | None = None  # "train", "validation" or "test".
    folds: Int[np.ndarray, " row"] | None = None
    masks: list[Row | None] | None = None
    notes: tuple[str, ...] = ()  # What the user should know about how the source was read.
    synthetic: bool = False
