"""XGBoost's grid search on 128 features, scored on held-out rows. Neither side fits again."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV, PredefinedSplit

from benchmarks.timing import Timing, measure, skipped
from bt_jax.core import devices


def run(quick: bool) -> Iterator[Timing]:
    n, trees = (100, (2, 4)) if quick else (5712, (50, 100, 300))
    work = f"XGBoost, 12-point grid, {n:,} rows"
    if missing := skipped(work, "bt_jax", "xgboost"):
        yield missing
        return
    from xgboost import XGBClassifier

    from bt_jax.classifiers.boosted import BoostedTrees
    from bt_jax.classifiers.vote import Member, WeightedVote

    table, labels = make_classification(n, 128, n_informative=24, n_classes=4, random_state=0)
    held_out = np.arange(n) % 5 == 0
    grid = {"n_estimators": trees, "learning_rate": (0.01, 0.1), "max_depth": (3, 6)}
    vote = WeightedVote([Member("xgboost", BoostedTrees(), grid)])
    BoostedTrees(1).fit(table, labels)  # Starts CUDA, for both sides.
    once = partial(measure, work, repeats=1, warm_up=False)
    yield once("bt_jax", partial(vote.fit, table, labels, held_out=held_out))
    for device in ["cpu", "cuda"][: 1 + (devices.platform() == "gpu")]:
        # With our number of bins, which is faster than XGBoost's default.
        peer = XGBClassifier(device=device, max_bin=64)
        search = GridSearchCV(peer, grid, cv=PredefinedSplit(held_out - 1), refit=False)
        yield once(f"GridSearchCV, {device}", partial(search.fit, table, labels))
