"""A network's own output layer, as one more classifier."""

from typing import Any, Self

import numpy as np
from scipy.special import softmax

from bt_jax.classifiers.base import Classifier


class Softmax(Classifier):
    """Reads a logit for each class from each network, averages them, and learns nothing."""

    def fit(self, X: Any, y: Any) -> Self:
        self._check_training(X, y)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return softmax(mean_logits(self._check_rows(X), len(self.classes_)), axis=1)


def mean_logits(columns: np.ndarray, n_classes: int) -> np.ndarray:
    return columns.reshape(len(columns), -1, n_classes).mean(1)
