"""The run folder's files that describe the data: the split, the features and the signatures."""

from pathlib import Path
from typing import Any

import numpy as np

from bt_jax import runs
from bt_jax.core.atomic import atomic
from bt_jax.core.tables import write_row_table
from bt_jax.core.views import THUMBNAIL
from bt_jax.data.splits import Partition, Split
from bt_jax.pipeline.extractors import feature_columns
from bt_jax.pipeline.fitting import Fit
from bt_jax.pipeline.study import Study

_SIDES = ("train", "validation", "test", "dropped")


def write_split(path: Path, study: Study, split: Split, reserved: np.ndarray) -> None:
    """`reserved` are the validation rows that were kept for the prediction sets."""
    data = study.dataset
    columns: dict[str, Any] = {
        "label": [data.classes[label] for label in data.labels],
        "group": study.groups.group.tolist(),
        "split": _sides(study, split.final).tolist(),
    }
    if split.folds:
        columns["fold"] = np.zeros(len(data.rows), int) if data.folds is None else data.folds
        if data.folds is None:
            for fold, partition in enumerate(split.folds[0]):
                columns["fold"][partition.test] = fold
    columns["conformal"] = np.bincount(reserved, minlength=len(data.rows))
    write_row_table(path, data.rows, columns)


def counts(study: Study, split: Split) -> dict[str, Any]:
    """How many images of each class, and how many groups, lie on each side."""
    data, sides = study.dataset, _sides(study, split.final)
    return {
        "n_folds": len(split.folds[0]) if split.folds else 0,
        "sides": {
            side: {
                "images": np.bincount(data.labels[rows], minlength=len(data.classes)).tolist(),
                "groups": len(np.unique(study.groups.group[rows])),
            }
            for side in _SIDES
            if (rows := sides == side).any()
        },
    }


def write_features(
    folder: Path, fitted: Fit, study: Study, split: Split, reserved: np.ndarray
) -> None:
    names = fitted.model.names
    columns = feature_columns(names)
    with atomic(folder) as draft:
        write_split(draft / "rows.csv", study, split, reserved)
        runs.write_json(draft / "names.json", [names[i] for i in columns])
        np.save(draft / "features.npy", fitted.table.take(columns, axis=1))


def write_signatures(path: Path, study: Study, partition: Partition) -> None:
    """Thumbnails of all that the model learned from, by which `evaluate` knows them again."""
    seen = partition.seen
    seen = seen[~study.decoded.blank[seen]]
    with atomic(path) as draft:
        np.savez(draft, thumbnails=study.decoded.pixels[THUMBNAIL][seen])


def _sides(study: Study, partition: Partition) -> np.ndarray:
    sides = np.full(len(study.dataset.rows), "dropped", "U10")
    for side in _SIDES[:3]:
        sides[getattr(partition, side)] = side
    return sides
