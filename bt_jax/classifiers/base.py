"""The bookkeeping that scikit-learn asks of every classifier."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data


class Classifier(ClassifierMixin, BaseEstimator):
    """A subclass writes `fit` and `predict_proba`, on what the two checks return."""

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def _check_training(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """The features, and the labels as indices into `classes_`."""
        X, y = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("A classifier needs two classes or more, and these rows are 1 class.")
        return X, labels

    def _check_rows(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
