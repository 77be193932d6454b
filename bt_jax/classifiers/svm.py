"""A support vector machine whose probabilities are fitted on grouped folds."""

import itertools
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, softmax

from bt_jax.classifiers.base import Standardising
from bt_jax.core.dealing import grouped_folds

_ROWS_AT_ONCE = 512


class Svm(Standardising):
    """Probabilities are a softmax of the margins, at the sharpness that suits held-out groups."""

    def __init__(self, C: float = 1.0, kernel: str = "rbf", random_state: int = 0) -> None:
        self.C = C
        self.kernel = kernel
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: np.ndarray | None = None) -> Self:
        from scipy.optimize import minimize_scalar

        X, labels = self._check_training(X, y)
        folds = grouped_folds(labels, groups, 3, self.random_state)
        margins, truths = [np.zeros((0, len(self.classes_)))], [labels[:0]]
        for held_out in folds == np.unique(folds)[:, None]:
            if len(np.unique(labels[~held_out])) == len(self.classes_):
                self._solve(X[~held_out], labels[~held_out])
                margins.append(self._margins(X[held_out]))
                truths.append(labels[held_out])
        scores, truth = np.concatenate(margins), np.concatenate(truths)

        def loss(sharpness: float) -> float:
            chosen = log_softmax(sharpness * scores, axis=1)[np.arange(len(truth)), truth]
            # The weak pull toward 1 settles the cases with no errors, or no usable fold.
            return np.log(sharpness) ** 2 / 2 - chosen.sum()

        self.sharpness_ = float(minimize_scalar(loss, bounds=(0.01, 100)).x)
        self._solve(X, labels)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        X = self._check_rows(X)
        return softmax(self.sharpness_ * self._margins(X), axis=1)

    def _solve(self, X: np.ndarray, labels: np.ndarray) -> None:
        """Keeps a column of coefficients for each pair of classes, positive for the first."""
        from sklearn.svm import SVC

        machine = SVC(C=self.C, kernel=self.kernel, gamma="auto").fit(X, labels)
        own, duals = labels[machine.support_], machine.dual_coef_
        columns = [duals[b - 1] * (own == a) + duals[a] * (own == b) for a, b in self._pairs()]
        sign = -1 if len(columns) == 1 else 1  # For two classes, scikit-learn turns libsvm's round.
        self.vectors_ = machine.support_vectors_
        self.coefficients_ = sign * np.transpose(columns)
        self.intercepts_ = sign * machine.intercept_

    def _margins(self, X: np.ndarray) -> np.ndarray:
        """SVC's decision function, as matrix products, which LIME's many samples need."""
        from sklearn.metrics.pairwise import pairwise_kernels

        kernels = (
            pairwise_kernels(rows, self.vectors_, self.kernel, filter_params=True, coef0=0)
            for rows in np.split(X, range(_ROWS_AT_ONCE, len(X), _ROWS_AT_ONCE))
        )
        duels = np.concatenate([one @ self.coefficients_ for one in kernels]) + self.intercepts_
        first, second = np.eye(len(self.classes_))[np.transpose(self._pairs())]
        lead = duels @ (first - second)
        if len(self.classes_) == 2:
            return lead / 2
        wins = (duels >= 0) @ first + (duels < 0) @ second
        return wins + lead / (3 * (np.abs(lead) + 1))

    def _pairs(self) -> list[tuple[int, int]]:
        return list(itertools.combinations(range(len(self.classes_)), 2))
