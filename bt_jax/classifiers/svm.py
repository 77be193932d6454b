"""A support vector machine whose probabilities are fitted on grouped folds."""

from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from bt_jax.classifiers.base import Classifier
from bt_jax.core.folds import grouped_folds


class Svm(Classifier):
    """Probabilities are a softmax of the margins, at the sharpness that suits held-out groups."""

    def __init__(self, C: float = 1.0, kernel: str = "rbf", random_state: int = 0) -> None:
        self.C = C
        self.kernel = kernel
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: np.ndarray | None = None) -> Self:
        X, labels = self._check_training(X, y)
        self.machine_ = self._fit_machine(X, labels)
        folds = grouped_folds(labels, groups, 3, self.random_state)
        margins, truths = [np.zeros((0, len(self.classes_)))], [labels[:0]]
        for held_out in folds == np.unique(folds)[:, None]:
            if len(np.unique(labels[~held_out])) == len(self.classes_):
                machine = self._fit_machine(X[~held_out], labels[~held_out])
                margins.append(_margins(machine, X[held_out]))
                truths.append(labels[held_out])
        scores, truth = np.concatenate(margins), np.concatenate(truths)

        def loss(sharpness: float) -> float:
            chosen = log_softmax(sharpness * scores, axis=1)[np.arange(len(truth)), truth]
            # The weak pull toward 1 settles the cases with no errors, or no usable fold.
            return np.log(sharpness) ** 2 / 2 - chosen.sum()

        self.sharpness_ = float(minimize_scalar(loss, bounds=(0.01, 100)).x)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        X = self._check_rows(X)
        return softmax(self.sharpness_ * _margins(self.machine_, X), axis=1)

    def _fit_machine(self, X: np.ndarray, labels: np.ndarray) -> Pipeline:
        return make_pipeline(StandardScaler(), SVC(C=self.C, kernel=self.kernel)).fit(X, labels)


def _margins(machine: Pipeline, X: np.ndarray) -> np.ndarray:
    margins = machine.decision_function(X)
    return margins if margins.ndim == 2 else np.stack([-margins, margins], axis=1) / 2
