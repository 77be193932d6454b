"""What every classifier shares: scikit-learn's bookkeeping, and saving as arrays.

Classifiers import scikit-learn's estimators where they use them. Any one would bring in SciPy's
statistics, a fifth of the time that predicting one image takes.
"""

from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data


class Classifier(ClassifierMixin, BaseEstimator):
    """A subclass writes `fit` and `predict_proba`, on what the two checks return."""

    fits_alone = False  # True keeps its fits from running on threads beside others.

    def rehearse(self, n_classes: int) -> None:
        """Imports and compiles what `fit` will need, for a caller that has a core to spare."""

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def save(self, folder: Path) -> None:
        """Writes each fitted attribute that is a number, an array, or a list of arrays."""
        arrays: dict[str, Any] = {}
        for name, value in vars(self).items():
            if name.endswith("_") and isinstance(value, list):
                arrays |= {f"{name}.{i}": item for i, item in enumerate(value)}
            elif name.endswith("_") and isinstance(value, int | float | np.ndarray):
                arrays[name] = value
        np.savez(folder / "fitted.npz", allow_pickle=False, **arrays)

    def restore(self, folder: Path) -> Self:
        with np.load(folder / "fitted.npz") as arrays:
            for key, array in arrays.items():
                name, in_list, _ = key.partition(".")
                if in_list:
                    setattr(self, name, [*getattr(self, name, []), array])
                else:
                    setattr(self, name, array if array.ndim else array.item())
        return self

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


class Standardising(Classifier):
    """A classifier whose checks also bring each feature to mean 0 and deviation 1."""

    def _check_training(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        from sklearn.preprocessing import StandardScaler

        X, labels = super()._check_training(X, y)
        scaler = StandardScaler().fit(X)
        self.mean_, self.scale_ = scaler.mean_, scaler.scale_
        return (X - self.mean_) / self.scale_, labels

    def _check_rows(self, X: Any) -> np.ndarray:
        X = super()._check_rows(X)
        return (X - self.mean_.astype(X.dtype)) / self.scale_.astype(X.dtype)
