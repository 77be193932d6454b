"""The three splits: grouped, published and folds."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool

from bt_jax.core.types import Dataset
from bt_jax.data.groups import Groups
from bt_jax.data.splits.partition import Partition, find_leaks, given_partition, reserve_groups
from bt_jax.data.splits.splitter import Splitter

__all__ = ["Partition", "Split", "find_leaks", "given_partition", "make_split", "reserve_groups"]

KINDS = ("grouped", "published", "folds")


@dataclass(frozen=True)
class Split:
    final: Partition  # For the saved model.
    folds: list[list[Partition]]  # For each repeat. Empty unless cross-validating.
    notes: tuple[str, ...]
    has_relative: Bool[np.ndarray, " row"]  # Test rows with a group-mate in train or validation.
    has_copy: Bool[np.ndarray, " row"]  # Test rows with a copy there.


def make_split(
    dataset: Dataset,
    groups: Groups,
    *,
    kind: str,
    seed: int,
    test_fraction: float,
    validation_fraction: float,
    n_folds: int,
    n_repeats: int = 1,
) -> Split:
    """Splits the rows. `validation_fraction` is a share of those that are not for testing."""
    unit = np.arange(len(dataset.rows)) if kind == "published" else groups.group
    splitter = Splitter(
        dataset, unit, test_fraction, validation_fraction, np.random.default_rng(seed)
    )
    folds: list[list[Partition]] = []
    if kind == "folds":
        final, folds = splitter.folds(n_folds, n_repeats)
    else:
        final = splitter.grouped() if kind == "grouped" else splitter.published()
    has_relative, has_copy = (find_leaks(ids, final) for ids in (groups.group, groups.picture))
    if has_relative.any():
        splitter.notes.append(
            f"This split leaks: of {len(final.test):,} test images, {has_copy.sum():,} have a copy "
            f"in training or validation, and {has_relative.sum():,} have a copy or another member "
            "of their group there."
        )
    if len(final.test) and (untested := splitter.missing_classes(final.test)):
        splitter.notes.append(f"The test set has no image of {untested}.")
    return Split(final, folds, tuple(splitter.notes), has_relative=has_relative, has_copy=has_copy)
