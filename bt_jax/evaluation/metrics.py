"""Classification metrics, with intervals from resampling whole groups."""

import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

OVERALL = ("accuracy", "balanced_accuracy", "macro_f1", "log_loss", "roc_auc")
PER_CLASS = ("precision", "recall", "specificity", "f1")
RESAMPLES = 1000
_SMALLEST_PROBABILITY = 1e-15
_WEIGHTS_AT_ONCE = 2**18

# Of how often each row counts, in one sample or, along a last axis, in many.
Measure = Callable[[Float[np.ndarray, "row *sample"]], dict[str, np.ndarray]]


def confusion_matrix(labels: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """Rows are true classes, and columns predicted ones."""
    cells = np.bincount(labels * n_classes + predicted, minlength=n_classes**2)
    return cells.reshape(n_classes, n_classes)


def score(
    labels: Int[np.ndarray, " row"],
    probabilities: Float[np.ndarray, "row class"],
    groups: Int[np.ndarray, " row"],
    classes: Sequence[str],
) -> dict[str, Any]:
    """All metrics, as JSON values, with 95% intervals. What is undefined is None."""
    measure = weighted_metrics(labels, probabilities)
    point, bounds = measure(np.ones(len(labels))), intervals(measure, groups)
    counts = np.bincount(labels, minlength=len(classes))
    return {
        **{name: _plain(point[name]) for name in OVERALL},
        "majority_accuracy": float(counts.max() / len(labels)),
        "intervals": {name: _plain(bounds[name]) for name in OVERALL},
        "n_images": len(labels),
        "n_groups": len(np.unique(groups)),
        "classes": list(classes),
        "per_class": {
            label: {
                **{name: _plain(point[name][i]) for name in PER_CLASS},
                "support": int(counts[i]),
                "intervals": {name: _plain(bounds[name][i]) for name in PER_CLASS},
            }
            for i, label in enumerate(classes)
        },
        "confusion_matrix": confusion_matrix(
            labels, probabilities.argmax(1), len(classes)
        ).tolist(),
    }


def headline(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
    """The figures by which configs are compared, with no intervals."""
    point = weighted_metrics(labels, probabilities)(np.ones(len(labels)))
    figures = {name: _plain(point[name]) for name in ("accuracy", "macro_f1", "log_loss")}
    return figures | {"n_images": len(labels)}


def accuracy_of(
    labels: np.ndarray, probabilities: np.ndarray, classes: Sequence[str]
) -> dict[str, Any]:
    """The accuracy alone, over all and within each class, for a subset that may be empty."""

    def share(right: np.ndarray) -> dict[str, Any]:
        return {"accuracy": float(right.mean()) if len(right) else None, "n_images": len(right)}

    right = probabilities.argmax(1) == labels
    return share(right) | {
        "per_class": {name: share(right[labels == i]) for i, name in enumerate(classes)}
    }


def score_patients(
    labels: Int[np.ndarray, " row"],
    probabilities: Float[np.ndarray, "row class"],
    patients: Int[np.ndarray, " row"],
    groups: Int[np.ndarray, " row"],
    classes: Sequence[str],
) -> dict[str, Any]:
    """`score` of each patient's mean probabilities. A patient with two labels counts twice."""
    _, first, case, sizes = np.unique(
        patients * len(classes) + labels, return_index=True, return_inverse=True, return_counts=True
    )
    means = np.transpose([np.bincount(case, column) / sizes for column in probabilities.T])
    right = np.bincount(case, probabilities.argmax(1) == labels) / sizes
    return score(labels[first], means, groups[first], classes) | {
        "n_patients": len(first),
        "n_images": len(labels),
        "mean_slice_accuracy": float(right.mean()),
        "all_slices_right": float(np.mean(right == 1)),
    }


def intervals(
    measure: Measure, groups: Int[np.ndarray, " row"], resamples: int = RESAMPLES
) -> dict[str, Float[np.ndarray, "... 2"]]:
    """Each figure's 95% interval over resamples of whole groups. One group has NaN."""
    names, group = np.unique(groups, return_inverse=True)
    rng, n = np.random.default_rng(0), len(names)
    draws = (np.bincount(rng.integers(n, size=n), minlength=n) for _ in range(resamples))
    figures = []
    while block := list(itertools.islice(draws, max(1, _WEIGHTS_AT_ONCE // len(group)))):
        figures.append(measure(np.stack(block, axis=1, dtype=float)[group]))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # All may be NaN.
        return {
            name: np.nanpercentile(np.hstack([one[name] for one in figures]), [2.5, 97.5], -1).T
            * (1 if n > 1 else np.nan)
            for name in figures[0]
        }


def weighted_metrics(labels: np.ndarray, probabilities: np.ndarray) -> Measure:
    """The metrics as a function of how often each row counts. Sorting is done once, here."""
    n_classes = probabilities.shape[1]
    predicted = probabilities.argmax(1)
    own = probabilities[np.arange(len(labels)), labels]
    losses = -np.log(np.maximum(own, _SMALLEST_PROBABILITY))
    is_member = labels == np.arange(n_classes)[:, None]
    outcomes = [
        _adder(labels, n_classes, predicted == labels),
        _adder(labels, n_classes),
        _adder(predicted, n_classes),
    ]
    by_rank = []
    for column, is_positive in zip(probabilities.T, is_member, strict=True):
        values, ranks = np.unique(column, return_inverse=True)
        by_rank.append([_adder(ranks, len(values), side) for side in (is_positive, ~is_positive)])

    def area_under_roc(label: int, weights: np.ndarray) -> np.ndarray:
        positives, negatives = (adder @ weights for adder in by_rank[label])
        beaten = np.cumsum(negatives, 0) - negatives / 2
        return (positives * beaten).sum(0) / (positives.sum(0) * negatives.sum(0))

    @np.errstate(invalid="ignore")  # 0 / 0 is expected.
    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        hits, true, called = (adder @ weights for adder in outcomes)
        total = true.sum(0)
        f1 = 2 * hits / (true + called)
        return {
            "accuracy": hits.sum(0) / total,
            "balanced_accuracy": _mean_of_defined(hits / true),
            "macro_f1": _mean_of_defined(f1),
            "log_loss": np.einsum("r,r...", losses, weights) / total,
            "roc_auc": _mean_of_defined([area_under_roc(i, weights) for i in range(n_classes)]),
            "precision": hits / called,
            "recall": hits / true,
            "specificity": (total - true - called + hits) / (total - true),
            "f1": f1,
        }

    return measure


def _adder(bins: np.ndarray, n_bins: int, counted: np.ndarray | bool = True) -> sparse.csr_array:
    """The matrix that sums the weights of the `counted` rows by bin."""
    ones = np.ones(len(bins)) * counted
    return sparse.csr_array((ones, (bins, np.arange(len(bins)))), shape=(n_bins, len(bins)))


def _mean_of_defined(values: Any) -> np.ndarray:
    """`np.nanmean`, which would warn where all are NaN."""
    return np.nansum(values, 0) / np.sum(~np.isnan(values), 0)


def _plain(values: np.ndarray) -> Any:
    return None if np.isnan(values).any() else values.tolist()
