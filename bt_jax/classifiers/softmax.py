"""A network's own output layer, as one more classifier."""

from typing import Any, Self

import numpy as np
from scipy.special import softmax

from bt_jax.classifiers.base import Classifier


class Softmax(Classifier):
    """Reads one logit for each class, and learns nothing."""

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_ = np.arange(self._check_training(X, y)[0].shape[1])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return softmax(self._check_rows(X), axis=1)
