"""Gaussian naive Bayes."""

from typing import Any, Self

import numpy as np
from scipy.special import softmax

from bt_jax.classifiers.base import Standardising


class NaiveBayes(Standardising):
    def __init__(self, var_smoothing: float = 1e-9) -> None:
        self.var_smoothing = var_smoothing

    def fit(self, X: Any, y: Any) -> Self:
        from sklearn.naive_bayes import GaussianNB

        fitted = GaussianNB(**self.get_params()).fit(*self._check_training(X, y))
        self.centres_, self.priors_ = fitted.theta_, fitted.class_prior_
        self.variances_ = np.maximum(fitted.var_, 1e-30)  # 0 if every feature is constant.
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        X = self._check_rows(X)
        distances = [
            np.square(X - centre) @ (1 / variance) + np.log(variance).sum()
            for centre, variance in zip(self.centres_, self.variances_, strict=True)
        ]
        return softmax(np.log(self.priors_) - np.transpose(distances) / 2, axis=1)
