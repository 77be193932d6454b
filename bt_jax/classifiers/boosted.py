"""XGBoost, trained on a GPU where there is one."""

import copy
import json
import warnings
from pathlib import Path
from typing import Any, Self

import numpy as np
import xgboost
from jaxtyping import Float, Int

from bt_jax.classifiers.base import Classifier
from bt_jax.core import devices

_SHAP_VALUES_AT_ONCE = 1 << 23
_SCREENED_AT_ONCE = 2048


class BoostedTrees(Classifier):
    """After `fit`, `device_` is where XGBoost says that it trained.

    Every node costs a histogram of every column, so of a wider table the trees get only the
    `max_features` columns with the highest ANOVA F on the rows that they are fitted on.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        max_depth: int = 3,
        colsample_bytree: float = 1.0,
        max_features: int = 2048,
        random_state: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.colsample_bytree = colsample_bytree
        self.max_features = max_features
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, labels = self._check_training(X, y)
        settings = self.get_params()
        rounds = settings.pop("n_estimators")
        self.columns_ = _screen(X, labels, settings.pop("max_features"))
        if len(self.classes_) == 2:  # One tree a round, where softmax would grow its mirror too.
            settings |= {"objective": "binary:logistic"}
        else:
            settings |= {"objective": "multi:softprob", "num_class": len(self.classes_)}
        settings |= {
            "device": "cuda" if devices.platform() == "gpu" else "cpu",
            "max_bin": 64 if len(self.columns_) <= 1000 else 16,
        }
        table = xgboost.QuantileDMatrix(self._read(X), labels, max_bin=settings["max_bin"])
        self.booster_ = xgboost.train(settings, table, rounds)
        self.device_ = json.loads(self.booster_.save_config())["learner"]["generic_param"]["device"]
        # Rows to predict are in host memory, and this way every machine gives the same answer.
        self.booster_.set_param({"device": "cpu"})
        return self

    def predict_proba(self, X: Any, n_estimators: int = 0) -> Float[np.ndarray, "row class"]:
        """With `n_estimators`, as if training had stopped after that many rounds."""
        X = self._check_rows(X)
        answers = self.booster_.inplace_predict(self._read(X), iteration_range=(0, n_estimators))
        return np.column_stack([1 - answers, answers]) if answers.ndim == 1 else answers

    def shortened(self, n_estimators: int) -> Self:
        """The model that training would have given, had it stopped after that many rounds."""
        shorter = copy.copy(self).set_params(n_estimators=n_estimators)
        shorter.booster_ = self.booster_[:n_estimators]
        return shorter

    def shap_values(
        self, X: Any, targets: Int[np.ndarray, " row"]
    ) -> Float[np.ndarray, "row feature"]:
        """Exact TreeSHAP values of each row's target class's margin, less the classes' mean.

        Softmax ignores what all margins share, so only that difference moves a probability.
        """
        X = self._check_rows(X)
        step = max(1, _SHAP_VALUES_AT_ONCE // (len(self.columns_) * len(self.classes_)))
        shap = np.zeros(X.shape, np.float32)
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            table = xgboost.DMatrix(self._read(X[rows]))
            values = self.booster_.predict(table, pred_contribs=True)[..., :-1]
            if values.ndim == 2:  # Of the second class's margin. The first's is 0.
                values = np.stack([np.zeros_like(values), values], axis=1)
            own = values[np.arange(len(values)), targets[rows]]
            shap[rows, self.columns_] = own - values.mean(1)
        return shap

    def save(self, folder: Path) -> None:
        super().save(folder)
        (folder / "booster.ubj").write_bytes(self.booster_.save_raw("ubj"))

    def restore(self, folder: Path) -> Self:
        self.booster_ = xgboost.Booster(model_file=bytearray((folder / "booster.ubj").read_bytes()))
        return super().restore(folder)

    def _read(self, X: np.ndarray) -> np.ndarray:
        return X if len(self.columns_) == X.shape[1] else X.take(self.columns_, axis=1)


def _screen(X: np.ndarray, labels: np.ndarray, most: int) -> np.ndarray:
    if X.shape[1] <= most:
        return np.arange(X.shape[1])
    from sklearn.feature_selection import f_classif

    starts = range(0, X.shape[1], _SCREENED_AT_ONCE)
    with warnings.catch_warnings(action="ignore"):  # A constant column scores NaN, and sorts last.
        scores = [f_classif(X[:, i : i + _SCREENED_AT_ONCE], labels)[0] for i in starts]
    return np.sort(np.argsort(-np.concatenate(scores), kind="stable")[:most])
