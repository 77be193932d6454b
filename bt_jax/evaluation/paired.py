"""The difference between two models on the same images, with whole groups as the unit of chance."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from bt_jax.evaluation.metrics import OVERALL, intervals, weighted_metrics

_RESAMPLES = 2000


class Difference(NamedTuple):
    first: float
    second: float
    low: float  # The 95% interval of `second - first`. NaN where there is none.
    high: float


class Comparison(NamedTuple):
    differences: dict[str, Difference]
    n_images: int
    n_groups: int
    only_first_right: int
    only_second_right: int
    p_value: float  # Of so large a difference in accuracy, if neither model is the better.


def compare(
    labels: Int[np.ndarray, " row"],
    first: Float[np.ndarray, "row class"],
    second: Float[np.ndarray, "row class"],
    groups: Int[np.ndarray, " row"],
) -> Comparison:
    """Both models' probabilities are scored on the same resamples of the groups."""
    group = np.unique(groups, return_inverse=True)[1]
    n_groups = int(group.max()) + 1
    measures = [weighted_metrics(labels, probabilities) for probabilities in (first, second)]

    def gaps(weights: np.ndarray) -> dict[str, np.ndarray]:
        old, new = (measure(weights) for measure in measures)
        return {name: new[name] - old[name] for name in OVERALL}

    bounds = intervals(gaps, group, _RESAMPLES)
    old, new = (measure(np.ones(len(labels))) for measure in measures)
    gains = (second.argmax(1) == labels).astype(int) - (first.argmax(1) == labels)
    return Comparison(
        differences={
            name: Difference(*map(float, (old[name], new[name], *bounds[name]))) for name in OVERALL
        },
        n_images=len(labels),
        n_groups=n_groups,
        only_first_right=int(np.sum(gains < 0)),
        only_second_right=int(np.sum(gains > 0)),
        p_value=_swap_test(np.bincount(group, gains).astype(int)),
    )


def _swap_test(gains: Int[np.ndarray, " group"]) -> float:
    """The exact two-sided test in which each group's models are swapped or not, by a coin.

    With groups of one image it is McNemar's. Unlike the interval, it holds when few groups differ.
    """
    chances = np.ones(1)  # Of each total of the gains that the coins leave positive.
    for size in np.abs(gains[gains != 0]).tolist():
        chances = (np.pad(chances, (0, size)) + np.pad(chances, (size, 0))) / 2
    totals = 2 * np.arange(len(chances)) - (len(chances) - 1)
    return min(float(chances[np.abs(totals) >= abs(gains.sum())].sum()), 1.0)
