"""Several collections as one list of rows, matched against one another."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Int

from bt_jax.core.store import Store
from bt_jax.core.types import Dataset, Row
from bt_jax.core.views import THUMBNAIL, Thumbnails
from bt_jax.data.class_names import class_key
from bt_jax.data.copies import Pairs
from bt_jax.data.groups import Groups, group_pairs, join_patients, match
from bt_jax.data.labelled import read_labelled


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
    collections: list[Collection] = []
    arrays: list[tuple[np.ndarray, ...]] = []
    for name, path in zip(_short_names(paths), paths, strict=True):
        dataset, one = read_labelled(
            path, [THUMBNAIL], store, series=series, skip_unreadable=skip_unreadable
        )
        start = collections[-1].span.stop if collections else 0
        collections.append(Collection(name, dataset, slice(start, start + len(dataset.rows))))
        keys = np.array([class_key(name) for name in dataset.classes])[dataset.labels]
        own = np.full(len(dataset.rows), -1) if dataset.patients is None else dataset.patients
        # Each collection numbers its patients from 0.
        own = np.where(own < 0, -1, own * len(paths) + len(arrays))
        arrays.append((keys, own, one.pixels[THUMBNAIL], one.shapes, one.blank))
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


def _short_names(paths: Sequence[str]) -> list[str]:
    names = [Path(path).absolute().name for path in paths]
    return names if len(set(names)) == len(names) else list(paths)
