"""Grid search on given splits."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils.validation import has_fit_parameter

from bt_jax.classifiers.boosted import BoostedTrees
from bt_jax.core.progress import progress
from bt_jax.core.threads import stop_if_abandoned

Grid = Mapping[str, Sequence[Any]]


class Trial(NamedTuple):
    settings: dict[str, Any]
    accuracy: float
    brier: float  # The mean squared error of the probabilities.


class Search(NamedTuple):
    trials: list[Trial]  # Every point of the grid, best first.
    answers: np.ndarray  # The best point's probabilities for the held-out rows, mask by mask.
    model: Any  # The best point, as fitted without the last mask's rows.


def search_grid(
    estimator: BaseEstimator,
    grid: Grid,
    X: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray | None,
    held_out: Sequence[np.ndarray],
) -> Search:
    """Tries every point of the grid. Each mask in `held_out` is scored by a fit on the rest.

    Points are ranked by Brier score. Accuracy on a few hundred rows is too coarse to rank by, and
    log loss is infinite for one confident error of a tree or nearest neighbour.
    """
    n_classes = labels.max() + 1
    # A booster holds all the shorter ones, so one fit serves every number of trees.
    is_staged = isinstance(estimator, BoostedTrees) and "n_estimators" in grid
    stages: list[dict[str, int]] = [{}]
    if is_staged:
        stages = [{"n_estimators": n} for n in sorted(set(grid["n_estimators"]))]
    points = ParameterGrid({name: values for name, values in grid.items() if name not in stages[0]})
    truth = np.concatenate([labels[mask] for mask in held_out])
    trials: list[Trial] = []
    for point in progress(points, "Grid search", unit="point"):
        answers = defaultdict(list)
        for mask in held_out:
            model = fit_on(estimator, point | stages[-1], X, labels, groups, ~mask)
            for i, stage in enumerate(stages):
                answer = np.zeros((mask.sum(), n_classes))
                answer[:, model.classes_] = model.predict_proba(X[mask], **stage)
                answers[i].append(answer)
        for i, stage in enumerate(stages):
            answer = np.concatenate(answers[i])
            brier = np.square(answer - np.eye(n_classes)[truth]).sum(1).mean()
            accuracy = np.mean(answer.argmax(1) == truth)
            if all(brier < trial.brier for trial in trials):
                best_answers, best_model = answer, model.shortened(**stage) if stage else model
            trials.append(Trial(point | stage, accuracy=float(accuracy), brier=float(brier)))
    return Search(sorted(trials, key=lambda trial: trial.brier), best_answers, best_model)


def fit_on(
    estimator: BaseEstimator,
    settings: Mapping[str, Any],
    X: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray | None,
    rows: np.ndarray,
) -> Any:
    stop_if_abandoned()
    model = clone(estimator).set_params(**settings)
    if groups is not None and has_fit_parameter(model, "groups"):
        return model.fit(X[rows], labels[rows], groups=groups[rows])
    return model.fit(X[rows], labels[rows])
