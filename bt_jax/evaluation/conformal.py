"""Prediction sets that hold the true class of a new group's slice, at a chosen rate.

Slices of one patient are not exchangeable with those of the next, but patients are. So each group
has one vote, shared among its rows: hierarchical conformal prediction (Lee, Barber and Willett).
"""

import math
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

_ROUNDING = 1e-9


def groups_needed(coverage: float) -> int:
    """With fewer groups than this, only the set of all classes can promise `coverage`."""
    return math.ceil(coverage / (1 - coverage) - _ROUNDING)


def fit_threshold(
    own: Float[np.ndarray, " row"], groups: Int[np.ndarray, " row"], coverage: float
) -> float:
    """The probability that admits a class, from what held-out rows gave to their `own` classes."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(-own)
    # The one added is the new group, which may be harder than any that was seen.
    covered = np.cumsum(1 / sizes[group[order]]) / (len(sizes) + 1)
    enough = own[order][covered >= coverage - _ROUNDING]
    return float(enough[0]) if len(enough) else 0.0


def prediction_sets(
    probabilities: Float[np.ndarray, "row class"], threshold: float
) -> Bool[np.ndarray, "row class"]:
    """A set always holds the top class, which can only raise its coverage."""
    return probabilities >= np.minimum(threshold, probabilities.max(1, keepdims=True))


def score_sets(
    labels: Int[np.ndarray, " row"],
    sets: Bool[np.ndarray, "row class"],
    groups: Int[np.ndarray, " row"],
) -> dict[str, Any]:
    is_covered, is_single = sets[np.arange(len(labels)), labels], sets.sum(1) == 1
    group = np.unique(groups, return_inverse=True)[1]
    return {
        "coverage": float(is_covered.mean()),
        "coverage_by_group": float(np.mean(np.bincount(group, is_covered) / np.bincount(group))),
        "mean_size": float(sets.sum(1).mean()),
        "referred": float(1 - is_single.mean()),
        "accuracy_of_the_rest": float(is_covered[is_single].mean()) if is_single.any() else None,
    }
