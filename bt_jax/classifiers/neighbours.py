"""K nearest neighbours."""

from typing import Any, Self

import numpy as np

from bt_jax.classifiers.base import Standardising


class NearestNeighbours(Standardising):
    def __init__(self, n_neighbors: int = 5, weights: str = "uniform") -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights

    def fit(self, X: Any, y: Any) -> Self:
        self.table_, self.labels_ = self._check_training(X, y)
        self._search()  # Refuses bad settings now.
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        X = self._check_rows(X)
        return self._search().predict_proba(X)

    def _search(self) -> Any:
        """A brute-force search has no index to build, so making it anew costs nothing."""
        from sklearn.neighbors import KNeighborsClassifier

        k = min(self.n_neighbors, len(self.table_))
        search = KNeighborsClassifier(k, weights=self.weights, algorithm="brute")
        return search.fit(self.table_, self.labels_)
