"""A partition of the rows into training, validation and test, and what can be read off one."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Int

from bt_jax.core.types import Dataset

Rows = Int[np.ndarray, " chosen"]
NO_ROWS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Partition:
    """Row numbers, in order. Rows on no side are dropped."""

    train: Rows
    validation: Rows
    test: Rows

    @property
    def seen(self) -> Rows:
        """All that a model may learn from, or be chosen on."""
        return np.union1d(self.train, self.validation)


def find_leaks(ids: Int[np.ndarray, " row"], partition: Partition) -> Bool[np.ndarray, " row"]:
    """Marks the test rows whose ID also occurs in training or validation."""
    leaks = np.zeros(len(ids), bool)
    leaks[partition.test] = np.isin(ids[partition.test], ids[partition.seen])
    return leaks


def reserve_groups(
    labels: Int[np.ndarray, " row"],
    groups: Int[np.ndarray, " row"],
    partition: Partition,
    *,
    least: int,
    most: int,
    seed: int,
) -> Rows:
    """The validation rows of groups drawn at random, none of which has a row in training.

    At least half of validation's groups, and every class, are left. Too few groups to be of use,
    which is under `least`, are not taken at all.
    """
    rows = partition.validation
    own = np.unique(groups[rows])
    most = min(most, len(own) // 2)
    left, taken = np.bincount(labels[rows]), list[int]()
    for group in np.random.default_rng(seed).permutation(
        np.setdiff1d(own, groups[partition.train])
    ):
        if len(taken) == most:
            break
        after = left - np.bincount(labels[rows[groups[rows] == group]], minlength=len(left))
        if np.count_nonzero(after) == np.count_nonzero(left):
            left = after
            taken.append(group)
    return rows[np.isin(groups[rows], taken)] if len(taken) >= least else NO_ROWS


def given_partition(dataset: Dataset) -> Partition:
    """The data's own split. With none, all rows are for training."""
    sides = np.full(len(dataset.rows), "train") if dataset.splits is None else dataset.splits
    return Partition(*(np.flatnonzero(sides == side) for side in ("train", "validation", "test")))
