"""What a fitness is given, and what it returns: the cross-validated error of each subset."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Problem:
    """The rows that a search may learn from."""

    features: Float[np.ndarray, "row feature"]  # Standardised.
    labels: Int[np.ndarray, " row"]  # From 0.
    folds: Int[np.ndarray, " row"]  # The inner fold in which each row is held out, from 0.
    weights: Float[np.ndarray, " row"]  # What a mistake on each row adds to the error. Sum: 1.
    n_classes: int = field(metadata={"static": True})
    n_folds: int = field(metadata={"static": True})

    @classmethod
    def from_table(
        cls, table: np.ndarray, labels: np.ndarray, folds: np.ndarray, *, balance: bool = False
    ) -> Self:
        """Weights rows so that the error is 1 - the mean of the folds' (balanced) accuracies."""
        # Subtracting a row first leaves a constant column exactly zero, whatever its value.
        features = np.subtract(table, table[0], dtype=np.float64)
        features -= features.mean(axis=0)
        spread = np.sqrt(np.einsum("rf,rf->f", features, features) / len(features))
        features /= np.where(spread > 0, spread, 1)

        classes, labels = np.unique(labels, return_inverse=True)
        fold_names, folds = np.unique(folds, return_inverse=True)
        strata = labels if balance else np.zeros_like(labels)
        sizes = np.zeros((len(fold_names), len(classes)))
        np.add.at(sizes, (folds, strata), 1)
        weights = 1 / (len(sizes) * (sizes > 0).sum(axis=1)[folds] * sizes[folds, strata])
        return cls(
            features=features.astype(np.float32),
            labels=labels.astype(np.int32),
            folds=folds.astype(np.int32),
            weights=weights.astype(np.float32),
            n_classes=len(classes),
            n_folds=len(fold_names),
        )


@dataclass(frozen=True)
class Fitness:
    """Scores a whole generation at once.

    Attributes:
        errors: `(masks, prepared) -> errors`, one for each mask. Lower is better.
        prepare: `(problem, max_size) -> prepared`, any pytree, made once before the search. No
            mask will hold more than `max_size` features.
        compiled: Whether `errors` is JAX code. If not, it is called from Python with NumPy masks.
    """

    errors: Callable[[Bool[Array, "candidate feature"], Any], Any]
    prepare: Callable[[Problem, int], Any] = lambda problem, max_size: problem
    compiled: bool = True
