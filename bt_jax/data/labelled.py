"""A labelled source, read and decoded, with no unreadable row left in it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bt_jax.core.store import Store
from bt_jax.core.types import Dataset
from bt_jax.core.views import View
from bt_jax.data.decoding import Decoded, decode
from bt_jax.data.readers.messages import unreadable_files
from bt_jax.data.sources import load_dataset


def read_labelled(
    path: str,
    views: Sequence[View],
    store: Store | None,
    *,
    series: str | None,
    skip_unreadable: bool,
) -> tuple[Dataset, Decoded]:
    dataset = load_dataset(path, series=series, skip_unreadable=skip_unreadable)
    decoded = decode(dataset.rows, views, store)
    problems = list(dict.fromkeys(decoded.problems.values()))
    if not problems:
        return dataset, decoded
    kept = np.setdiff1d(np.arange(len(dataset.rows)), list(decoded.problems))
    if not (skip_unreadable and len(kept)):
        raise unreadable_files(problems, can_skip=len(kept) > 0)
    dataset = replace(
        dataset,
        rows=[dataset.rows[i] for i in kept],
        labels=dataset.labels[kept],
        patients=None if dataset.patients is None else dataset.patients[kept],
        splits=None if dataset.splits is None else dataset.splits[kept],
        folds=None if dataset.folds is None else dataset.folds[kept],
        masks=None if dataset.masks is None else [dataset.masks[i] for i in kept],
        notes=(*dataset.notes, *(f"Skipped {problem}" for problem in problems)),
    )
    return dataset, decode(dataset.rows, views, store)
