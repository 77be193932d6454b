"""Tabular LIME against the lime package, on one model with the same sampling and kernel."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit
from sklearn.datasets import make_classification

from benchmarks.timing import Timing, measure, skipped
from bt_jax.explain.lime import Predict, explain_rows


def run(quick: bool) -> Iterator[Timing]:
    n_rows, n_samples = (4, 500) if quick else (100, 5000)
    # All the texture features, and about as many as paper B's filter and search leave.
    for n_features in (40,) if quick else (168, 40):
        table, labels = make_classification(176, n_features, n_informative=10, random_state=0)
        table = table.astype(np.float32)
        for model, fit, needs in (("logistic", _logistic, ()), ("XGBoost", _xgboost, ("xgboost",))):
            work = f"LIME, {n_rows} rows × {n_samples:,} samples, {n_features} features, {model}"
            if absent := skipped(work, "bt_jax", *needs):
                yield absent
            else:
                yield from _compare(work, fit(table, labels), table, n_rows, n_samples)


def _compare(
    work: str, predict: Predict, table: np.ndarray, n_rows: int, n_samples: int
) -> Iterator[Timing]:
    rows, scale, targets = table[:n_rows], table.std(axis=0), np.ones(n_rows, int)
    yield measure(
        work,
        "bt_jax",
        lambda: explain_rows(predict, rows, scale, targets, n_samples=n_samples),
        items=n_rows,
    )
    if absent := skipped(work, "lime", "lime"):
        yield absent
        return
    from lime.lime_tabular import LimeTabularExplainer
    from threadpoolctl import threadpool_limits

    explainer = LimeTabularExplainer(
        table, discretize_continuous=False, sample_around_instance=True, feature_selection="none"
    )

    def peer() -> object:
        return [explainer.explain_instance(row, predict, num_samples=n_samples) for row in rows]

    # BLAS's idle threads can hold up XGBoost's, so lime is timed with and without them.
    for by, threads in (("lime", None), ("lime, one BLAS thread", 1)):
        with threadpool_limits(threads, "blas"):
            timing = measure(work, by, peer, items=n_rows, repeats=1, warm_up=False)
        yield timing


def _logistic(table: np.ndarray, labels: np.ndarray) -> Predict:
    """A model that costs almost nothing, which leaves the explainer's own time."""
    direction = table[labels == 1].mean(axis=0) - table[labels == 0].mean(axis=0)
    both = np.column_stack([-direction, direction]) / np.linalg.norm(direction)
    return lambda samples: expit(samples @ both)


def _xgboost(table: np.ndarray, labels: np.ndarray) -> Predict:
    """Paper B's larger booster."""
    from xgboost import XGBClassifier

    model = XGBClassifier(n_estimators=100, max_depth=3, learning_rate=0.1)
    return model.fit(table, labels).predict_proba
