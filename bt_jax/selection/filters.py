"""Filters: how much each column alone says about the class, in nats. Higher is better."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int
from scipy.special import digamma, entr
from scipy.stats import rankdata

N_BINS = 10
N_NEIGHBOURS = 3  # scikit-learn's default for `mutual_info_classif`.
_CELLS_AT_ONCE = 2**18

Columns = Float[np.ndarray, "feature row"]
Labels = Int[np.ndarray, " row"]
Scores = Float[np.ndarray, " feature"]


def filter_scores(name: str, table: Float[np.ndarray, "row feature"], labels: np.ndarray) -> Scores:
    """Each column's score under one of `FILTERS`. A constant column scores below all others."""
    labels = np.unique(labels, return_inverse=True)[1]
    step = max(1, _CELLS_AT_ONCE // len(table))
    blocks = (table[:, start : start + step].T for start in range(0, table.shape[1], step))
    scores = [FILTERS[name](np.ascontiguousarray(block, np.float64), labels) for block in blocks]
    return np.where((table != table[0]).any(axis=0), np.concatenate(scores), -np.inf)


def _information_gain(columns: Columns, labels: Labels) -> Scores:
    """H(class) - H(class | the feature's quantile bin) (paper B, Eq. 12)."""
    return _gain_and_bin_entropy(columns, labels)[0]


def _gain_ratio(columns: Columns, labels: Labels) -> Scores:
    gain, bin_entropy = _gain_and_bin_entropy(columns, labels)
    return np.divide(gain, bin_entropy, out=np.zeros_like(gain), where=bin_entropy > 0)


def _gain_and_bin_entropy(columns: Columns, labels: Labels) -> tuple[Scores, Scores]:
    n_columns, n_rows = columns.shape
    n_classes = labels.max() + 1
    # By rank, so that equal values share a bin, and a rare value beside a common one has its own.
    bins = ((rankdata(columns, axis=1) - 0.5) * N_BINS // n_rows).astype(np.int64)
    cells = (np.arange(n_columns)[:, None] * N_BINS + bins) * n_classes + labels
    counts = np.bincount(cells.ravel(), minlength=n_columns * N_BINS * n_classes)
    joint = counts.reshape(n_columns, N_BINS, n_classes) / n_rows
    bin_entropy = entr(joint.sum(axis=2)).sum(axis=1)
    class_entropy = entr(joint.sum(axis=1)).sum(axis=1)
    return class_entropy + bin_entropy - entr(joint).sum(axis=(1, 2)), bin_entropy


def _mutual_information(columns: Columns, labels: Labels) -> Scores:
    """Ross's (2014) nearest-neighbour estimate, as in scikit-learn but not clipped at zero.

    On a line, neighbours are found by sorting, so no tree is built for each column.
    """
    sizes = np.bincount(labels)
    usable = sizes[labels] > 1
    columns, labels = columns[:, usable], labels[usable]
    columns = columns - columns.mean(axis=1, keepdims=True)
    spread = columns.std(axis=1, keepdims=True)
    columns /= np.where(spread > 0, spread, 1)
    # The estimate needs distinct values.
    columns += 1e-10 * np.random.default_rng(0).standard_normal(columns.shape)

    by_class = [np.sort(columns[:, labels == label], axis=1) for label in np.unique(labels)]
    values = np.concatenate(by_class, axis=1)
    radii = np.concatenate([_distance_to_kth(members) for members in by_class], axis=1)
    radii -= 4 * np.spacing(np.abs(values) + radii)  # The k-th neighbour itself is outside.
    within = np.stack(
        [
            line.searchsorted(centres + radius, "right") - line.searchsorted(centres - radius)
            for line, centres, radius in zip(np.sort(values, axis=1), values, radii, strict=True)
        ]
    )
    k = np.minimum(N_NEIGHBOURS, sizes[labels] - 1)
    constant = digamma(len(labels)) + (digamma(k) - digamma(sizes[labels])).mean()
    return constant - digamma(np.arange(len(labels) + 1).clip(1))[within.clip(0)].mean(axis=1)


def _distance_to_kth(lines: Columns) -> Columns:
    """In sorted lines, a point's k nearest lie j to its left and k - j to its right, for some j."""
    n_rows = lines.shape[1]
    k = min(N_NEIGHBOURS, n_rows - 1)
    padded = np.pad(lines, ((0, 0), (k, k)), constant_values=(-np.inf, np.inf))
    reaches = [
        np.maximum(lines - padded[:, j : j + n_rows], padded[:, j + k : j + k + n_rows] - lines)
        for j in range(k + 1)
    ]
    return np.minimum.reduce(reaches)


FILTERS: dict[str, Callable[[Columns, Labels], Scores]] = {
    "information_gain": _information_gain,
    "gain_ratio": _gain_ratio,
    "mutual_information": _mutual_information,
}
