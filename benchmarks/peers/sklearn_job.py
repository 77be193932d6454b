"""Paper B in scikit-learn and lime: `python -m benchmarks.peers.sklearn_job DATA SPLIT STYLE`.

It finds no copies, calibrates nothing and writes no report. The style "usual" leaves lime at its
defaults, and scores subsets with `cross_val_score`. "tuned" takes the fastest settings that we
know, and calls bare `fit` and `predict`. Neither scores a subset twice.
"""

import functools
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import sklearn
from lime.lime_tabular import LimeTabularExplainer
from scipy.special import expit
from sklearn.feature_selection import mutual_info_classif
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from benchmarks.peers.folders import read_classes
from benchmarks.peers.skimage_texture import extract

N_WOLVES, N_ITER = 20, 50
_FAST_LIME = {"discretize_continuous": False, "feature_selection": "none"}


def main(data: Path, split: str, tuned: bool) -> None:
    images, labels = read_classes(data)
    table, rows = extract(images).astype(np.float32), np.arange(len(labels))
    if split == "folds":
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(rows, labels):
            narrow, predict = _fit(table, labels, train, tuned)
            print(f"Accuracy {np.mean(predict(narrow[test]).argmax(1) == labels[test]):.1%}")
        train = test = rows
    else:
        train, test = train_test_split(rows, test_size=0.3, stratify=labels, random_state=0)
    narrow, predict = _fit(table, labels, train, tuned)
    explainer = LimeTabularExplainer(narrow[train], **(_FAST_LIME if tuned else {}))
    explained = [explainer.explain_instance(row, predict, top_labels=1) for row in narrow[test]]
    print(f"Explained {len(explained)}")


def _fit(
    table: np.ndarray, labels: np.ndarray, train: np.ndarray, tuned: bool
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """All rows' selected features, and the vote that reads them."""
    table, y = StandardScaler().fit(table[train]).transform(table), labels[train]
    ranking = np.argsort(-mutual_info_classif(table[train], y, random_state=0))
    table = table[:, ranking[: len(ranking) // 2]]
    table = table[:, _grey_wolves(table[train], y, tuned)]
    grid = {"n_estimators": (50, 100), "learning_rate": (0.01, 0.1)}
    searches = [
        GridSearchCV(XGBClassifier(max_depth=3, max_bin=64), grid, cv=3),
        GridSearchCV(MLPClassifier((64, 32), batch_size=32, max_iter=20), {}, cv=3),
    ]
    weights = [search.fit(table[train], y).best_score_ for search in searches]
    return table, lambda rows: np.average([s.predict_proba(rows) for s in searches], 0, weights)


def _grey_wolves(table: np.ndarray, labels: np.ndarray, tuned: bool) -> np.ndarray:
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(table, labels))
    model, rng = KNeighborsClassifier(algorithm="brute"), np.random.default_rng(0)

    @functools.cache
    def cost(mask: tuple[bool, ...]) -> float:
        x = table[:, mask]
        if not tuned:
            errors = 1 - cross_val_score(KNeighborsClassifier(), x, labels, cv=folds)
            return float(0.99 * errors.mean() + 0.01 * np.mean(mask))
        wrong = [np.mean(model.fit(x[a], labels[a]).predict(x[b]) != labels[b]) for a, b in folds]
        return float(0.99 * np.mean(wrong) + 0.01 * np.mean(mask))

    wolves = rng.random((N_WOLVES, table.shape[1])) < 0.5
    leaders = wolves[:0]
    for generation in range(N_ITER + 1):
        leaders = np.array(sorted(set(map(tuple, [*leaders, *wolves])), key=cost)[:3])
        r1, r2 = rng.random((2, 3, *wolves.shape))
        reach = 2 * (1 - generation / N_ITER) * (2 * r1 - 1)
        steps = leaders[:, None] - reach * np.abs(2 * r2 * leaders[:, None] - wolves)
        wolves = rng.random(wolves.shape) < expit(steps.mean(0))
    return leaders[0]


if __name__ == "__main__":
    is_tuned = sys.argv[3] == "tuned"
    sklearn.set_config(assume_finite=is_tuned, skip_parameter_validation=is_tuned)
    # Idle BLAS threads would hold up XGBoost's. The MLP warns that 20 epochs are few.
    with threadpool_limits(1, "blas"), warnings.catch_warnings(action="ignore"):
        main(Path(sys.argv[1]), sys.argv[2], is_tuned)
