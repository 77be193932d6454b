"""Gives each class a probability by the distance to its mean."""

from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from bt_jax.classifiers.base import Standardising


class Centroids(Standardising):
    def __init__(self, sharpness: float = 1.0) -> None:
        self.sharpness = sharpness

    def fit(self, X: Any, y: Any) -> Self:
        X, labels = self._check_training(X, y)
        self.centres_ = np.stack([X[labels == i].mean(0) for i in range(len(self.classes_))])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return softmax(-self.sharpness * cdist(self._check_rows(X), self.centres_), axis=1)
