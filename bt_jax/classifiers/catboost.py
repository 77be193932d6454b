"""CatBoost, from the `all` extra."""

from pathlib import Path
from typing import Any, Self

import numpy as np

from bt_jax.classifiers.base import Classifier
from bt_jax.core.extras import require


class CatBoost(Classifier):
    fits_alone = True  # A fit swaps the process's logger and its handler of Ctrl-C.

    def __init__(
        self, n_estimators: int = 100, learning_rate: float = 0.1, random_state: int = 0
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        model = new_model(**self.get_params(), verbose=False, allow_writing_files=False)
        self.model_ = model.fit(*self._check_training(X, y))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        X = self._check_rows(X)
        return self.model_.predict_proba(X.copy())  # CatBoost would make the caller's read-only.

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.model_.save_model(str(folder / "booster.cbm"))

    def restore(self, folder: Path) -> Self:
        self.model_ = new_model().load_model(str(folder / "booster.cbm"))
        return super().restore(folder)


def new_model(**settings: Any) -> Any:
    return require("catboost", "all").CatBoostClassifier(**settings)
