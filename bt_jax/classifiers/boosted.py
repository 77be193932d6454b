"""XGBoost, trained on a GPU where there is one."""

import json
from pathlib import Path
from typing import Any, Self

import numpy as np
import xgboost
from jaxtyping import Float, Int

from bt_jax.classifiers.base import Classifier
from bt_jax.core import devices

_WIDE = 2000  # Past this many features, histograms of them all take gigabytes and minutes.
_SHAP_VALUES_AT_ONCE = 1 << 23


class BoostedTrees(Classifier):
    """After `fit`, `device_` is where XGBoost says that it trained."""

    def __init__(
        self,
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        max_depth: int = 3,
        colsample_bytree: float = 1.0,
        random_state: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.colsample_bytree = colsample_bytree
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, labels = self._check_training(X, y)
        settings = self.get_params()
        rounds = settings.pop("n_estimators")
        settings |= {
            "objective": "multi:softprob",
            "num_class": len(self.classes_),
            "device": "cuda" if devices.platform() == "gpu" else "cpu",
            "max_bin": 16 if X.shape[1] > _WIDE else 64,
        }
        table = xgboost.QuantileDMatrix(X, labels, max_bin=settings["max_bin"])
        booster = xgboost.train(settings, table, rounds)
        self.device_ = json.loads(booster.save_config())["learner"]["generic_param"]["device"]
        # Rows to predict are in host memory, and this way every machine gives the same answer.
        self.booster_ = booster.reset()
        self.booster_.set_param({"device": "cpu"})
        return self

    def predict_proba(self, X: Any, n_estimators: int = 0) -> Float[np.ndarray, "row class"]:
        """With `n_estimators`, as if training had stopped after that many rounds."""
        X = self._check_rows(X)
        return self.booster_.inplace_predict(X, iteration_range=(0, n_estimators))

    def shap_values(
        self, X: Any, targets: Int[np.ndarray, " row"]
    ) -> Float[np.ndarray, "row feature"]:
        """Exact TreeSHAP values of each row's target class's margin, less the classes' mean.

        Softmax ignores what all margins share, so only that difference moves a probability.
        """
        X = self._check_rows(X)
        step = max(1, _SHAP_VALUES_AT_ONCE // (X.shape[1] * len(self.classes_)))
        parts = []
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            values = self.booster_.predict(xgboost.DMatrix(X[rows]), pred_contribs=True)[..., :-1]
            parts.append(values[np.arange(len(values)), targets[rows]] - values.mean(1))
        return np.concatenate(parts)

    def save(self, file: Path) -> None:
        file.write_bytes(self.booster_.save_raw("ubj"))

    @classmethod
    def load(cls, file: Path, n_classes: int) -> Self:
        model = cls()
        model.booster_ = xgboost.Booster(model_file=bytearray(file.read_bytes()))
        model.classes_, model.n_features_in_ = np.arange(n_classes), model.booster_.num_features()
        return model
