"""A decision tree and a random forest: grown by scikit-learn, and kept as arrays of nodes."""

from typing import Any, Self

import numpy as np

from bt_jax.classifiers.base import Classifier


class _Trees(Classifier):
    def predict_proba(self, X: Any) -> np.ndarray:
        X = self._check_rows(X).astype(np.float32)  # As the trees were grown.
        total = np.zeros((len(X), len(self.classes_)))
        for children, features, thresholds, shares in zip(
            self.children_, self.features_, self.thresholds_, self.shares_, strict=True
        ):
            nodes, moving = np.zeros(len(X), int), np.arange(len(X))
            while len(moving := moving[children[nodes[moving], 0] >= 0]):
                at = nodes[moving]
                nodes[moving] = children[at, (X[moving, features[at]] > thresholds[at]).view("u1")]
            total += shares[nodes]
        return total / len(self.shares_)

    def _keep(self, grown: list[Any]) -> Self:
        trees = [one.tree_ for one in grown]
        self.children_ = [np.stack([tree.children_left, tree.children_right], 1) for tree in trees]
        self.features_ = [tree.feature.copy() for tree in trees]
        self.thresholds_ = [tree.threshold.copy() for tree in trees]
        self.shares_ = [tree.value[:, 0].copy() for tree in trees]
        return self


class DecisionTree(_Trees):
    def __init__(
        self, criterion: str = "gini", max_depth: int | None = None, random_state: int = 0
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        from sklearn.tree import DecisionTreeClassifier

        tree = DecisionTreeClassifier(**self.get_params())
        return self._keep([tree.fit(*self._check_training(X, y))])


class RandomForest(_Trees):
    fits_alone = True  # Its trees fill every core.

    def __init__(
        self, n_estimators: int = 100, min_samples_leaf: int = 1, random_state: int = 0
    ) -> None:
        self.n_estimators = n_estimators
        self.min_samples_leaf = min_samples_leaf
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        from sklearn.ensemble import RandomForestClassifier

        forest = RandomForestClassifier(**self.get_params(), n_jobs=-1)
        return self._keep(forest.fit(*self._check_training(X, y)).estimators_)
