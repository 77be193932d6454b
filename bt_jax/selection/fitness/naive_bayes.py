"""Gaussian naive Bayes for a whole generation, as one matrix product.

Its log-likelihood is a sum over features. So what each feature says for each rival class against
a row's true class is worked out once, and a subset only adds up its own features' terms.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from bt_jax.selection.fitness.interface import Fitness, Problem
from bt_jax.selection.fitness.layout import padded_size, weighted_error, whole_weights
from bt_jax.selection.optimisers.interface import Masks

VARIANCE_FLOOR = 1e-9  # scikit-learn's `var_smoothing`, for features of variance 1.
_LOG_OF_ZERO = -1e30  # Finite, so that two absent classes can be subtracted.


class Evidence(NamedTuple):
    """Log-odds of each rival against the true class, by the model that held the row out."""

    features: Float[Array, "feature rival row"]
    priors: Float[Array, "rival row"]
    weights: Int[Array, " row"]


def _prepare(problem: Problem, max_size: int) -> Evidence:
    n_classes, n_features = problem.n_classes, problem.features.shape[1]
    n_rows = padded_size(len(problem.labels))
    evidence = np.zeros((n_features, n_classes - 1, n_rows), np.float32)
    priors = np.zeros((n_classes - 1, n_rows), np.float32)
    weights = np.zeros(n_rows, np.int32)

    cells = {
        (fold, label): np.flatnonzero((problem.folds == fold) & (problem.labels == label))
        for fold, label in np.ndindex(problem.n_folds, n_classes)
    }
    log_priors, means, variances = _fit(problem, cells)
    start = 0
    for (fold, label), rows in cells.items():
        place = slice(start, start := start + len(rows))
        rivals = np.delete(np.arange(n_classes), label)
        # In float64: beside a variance at the floor, float32 would lose the other terms.
        terms = problem.features[rows].astype(np.float64) - means[fold, :, None]
        terms *= terms
        terms *= -0.5 / variances[fold, :, None]
        terms -= 0.5 * np.log(variances[fold, :, None])
        for slot, rival in enumerate(rivals):
            np.subtract(terms[rival], terms[label], out=evidence[:, slot, place].T)
        priors[:, place] = (log_priors[fold, rivals] - log_priors[fold, label])[:, None]
        weights[place] = whole_weights(problem.weights[rows])
    return Evidence(
        features=jax.device_put(evidence),
        priors=jax.device_put(priors),
        weights=jax.device_put(weights),
    )


def _fit(
    problem: Problem, cells: dict[tuple[int, int], np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each fold and class, the log prior, means and variances of the other folds' rows."""
    counts = np.zeros((problem.n_folds, problem.n_classes))
    sums, squares = np.zeros((2, *counts.shape, problem.features.shape[1]))
    for cell, rows in cells.items():
        values = problem.features[rows].astype(np.float64)
        counts[cell], sums[cell] = len(rows), values.sum(axis=0)
        squares[cell] = np.einsum("rf,rf->f", values, values)
    counts, sums, squares = (totals.sum(axis=0) - totals for totals in (counts, sums, squares))
    divisor = np.maximum(counts, 1)
    means = sums / divisor[..., None]
    variances = np.maximum(squares / divisor[..., None] - means**2, 0) + VARIANCE_FLOOR
    return np.where(counts > 0, np.log(divisor), _LOG_OF_ZERO), means, variances


def _errors(masks: Masks, evidence: Evidence) -> Array:
    odds = jnp.tensordot(masks.astype(jnp.float32), evidence.features, 1, precision="highest")
    # A tie is a mistake. Otherwise a constant feature would look perfect on equal classes.
    return weighted_error((odds + evidence.priors).max(axis=1) >= 0, evidence.weights)


nb = Fitness(errors=_errors, prepare=_prepare)
