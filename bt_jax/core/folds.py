"""Folds that keep each group on one side."""

import warnings

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from bt_jax.core.errors import UserError


def grouped_folds(
    labels: np.ndarray, groups: np.ndarray | None, n_folds: int, seed: int
) -> np.ndarray:
    """Each row's fold, with the classes spread evenly. Without groups, each row is its own.

    Very small data gets fewer folds than asked for, so read their number from the result.
    """
    groups = np.arange(len(labels)) if groups is None else groups
    largest_class = np.unique(labels, return_counts=True)[1].max()
    n_folds = min(n_folds, len(np.unique(groups)), largest_class)
    if n_folds < 2:
        raise UserError(
            f"Cannot cross-validate {len(labels)} sample(s) in {len(np.unique(groups))} group(s): "
            "that takes two groups, and two rows of one class."
        )
    folds = np.empty(len(labels), np.int64)
    splitter = StratifiedGroupKFold(n_folds, shuffle=True, random_state=seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, held_out) in enumerate(splitter.split(labels, labels, groups)):
            folds[held_out] = fold
    return np.unique(folds, return_inverse=True)[1]
