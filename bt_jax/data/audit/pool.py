"""Several collections as one list of rows, matched against one another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from bt_jax.core.errors import UserError
from bt_jax.core.store import Store
from bt_jax.core.types import Dataset, Row
from bt_jax.data.class_names import class_key
from bt_jax.data.copies import THUMBNAIL, Pairs
from bt_jax.data.decoding import decode
from bt_jax.data.groups import Groups, group_pairs, join_patients, match
from bt_jax.data.readers.messages import listed
from bt_jax.data.signatures import Thumbnails
from bt_jax.data.sources import load_dataset


@dataclass(frozen=True)
class Collection:
    name: str
    dataset: Dataset
    span: slice  # Its rows in the pool.


@dataclass(frozen=True)
class Pool:
    collections: list[Collection]
    rows: list[Row]
    labels: Int[np.ndarray, " row"]  # Equal where collections have a class of the same name.
    thumbnails: Thumbnails
    shapes: Int[np.ndarray, "row 2"]
    blank: Bool[np.ndarray, " row"]
    own_patients: Int[np.ndarray, " row"]  # As each collection gives them; -1 where unknown.
    patients: Int[np.ndarray, " row"]  # With those inherited through copies.
    pairs: Pairs
    groups: Groups

    def class_names(self) -> list[str]:
        """Each row's label, as its own collection spells it."""
        datasets = (collection.dataset for collection in self.collections)
        return [dataset.classes[label] for dataset in datasets for label in dataset.labels]


def read_pool(
    paths: Sequence[str], store: Store | None, *, series: str | None, skip_unreadable: bool
) -> Pool:
    datasets = [load_dataset(p, series=series, skip_unreadable=skip_unreadable) for p in paths]
    decoded = [decode(dataset.rows, [THUMBNAIL], store) for dataset in datasets]
    problems = list(dict.fromkeys(text for one in decoded for text in one.problems.values()))
    is_hopeless = any(len(one.problems) == len(one.blank) for one in decoded)
    if problems and (is_hopeless or not skip_unreadable):
        remedy = "Fix or remove them" + ("" if is_hopeless else ", or pass --skip_unreadable")
        raise UserError(f"{len(problems):,} file(s) cannot be read:\n{listed(problems)}\n{remedy}.")

    collections: list[Collection] = []
    arrays: list[tuple[np.ndarray, ...]] = []
    for name, dataset, one in zip(_short_names(paths), datasets, decoded, strict=True):
        kept = np.setdiff1d(np.arange(len(dataset.rows)), list(one.problems))
        skipped = (f"Skipped {problem}" for problem in dict.fromkeys(one.problems.values()))
        dataset = replace(_subset(dataset, kept), notes=(*dataset.notes, *skipped))
        start = collections[-1].span.stop if collections else 0
        collections.append(Collection(name, dataset, slice(start, start + len(kept))))
        keys = np.array([class_key(name) for name in dataset.classes])[dataset.labels]
        own = np.full(len(kept), -1) if dataset.patients is None else dataset.patients
        # Each collection numbers its patients from 0.
        own = np.where(own < 0, -1, own * len(paths) + len(arrays))
        arrays.append((keys, own, one.pixels[THUMBNAIL][kept], one.shapes[kept], one.blank[kept]))
    keys, own, thumbnails, shapes, blank = map(np.concatenate, zip(*arrays, strict=True))

    labels = np.unique(keys, return_inverse=True)[1]
    pairs = match(thumbnails, labels, own, blank)
    groups = group_pairs(pairs, labels, own)
    joined = join_patients(groups.picture, own)
    return Pool(
        collections=collections,
        rows=[row for collection in collections for row in collection.dataset.rows],
        labels=labels,
        thumbnails=thumbnails,
        shapes=shapes,
        blank=blank,
        own_patients=own,
        patients=np.where(np.isin(joined, joined[own >= 0]), joined, -1),
        pairs=pairs,
        groups=groups,
    )


def _subset(dataset: Dataset, rows: np.ndarray) -> Dataset:
    columns: dict[str, Any] = {
        name: [column[row] for row in rows] if isinstance(column, list) else column[rows]
        for name in ("rows", "labels", "patients", "splits", "folds", "masks")
        if (column := getattr(dataset, name)) is not None
    }
    return replace(dataset, **columns)


def _short_names(paths: Sequence[str]) -> list[str]:
    names = [Path(path).absolute().name for path in paths]
    return names if len(set(names)) == len(names) else list(paths)
