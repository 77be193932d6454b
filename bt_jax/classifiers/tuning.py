"""Grid search on given splits."""

import itertools
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import has_fit_parameter

from bt_jax.classifiers.boosted import BoostedTrees
from bt_jax.core.progress import progress
from bt_jax.core.threads import map_on_cores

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
    *,
    side_by_side: bool = False,
) -> Search:
    """Tries every point of the grid. Each mask in `held_out` is scored by a fit on the rest.

    Points are ranked by Brier score. Accuracy on a few hundred rows is too coarse to rank by, and
    log loss is infinite for one confident error of a tree or nearest neighbour.
    """
    from sklearn.model_selection import ParameterGrid

    n_classes = labels.max() + 1
    # A booster holds all the shorter ones, so one fit serves every number of trees.
    is_staged = isinstance(estimator, BoostedTrees) and "n_estimators" in grid
    stages: list[dict[str, int]] = [{}]
    if is_staged:
        stages = [{"n_estimators": n} for n in sorted(set(grid["n_estimators"]))]
    points = ParameterGrid({name: values for name, values in grid.items() if name not in stages[0]})
    truth = np.concatenate([labels[mask] for mask in held_out])

    def fit_and_answer(job: tuple[dict[str, Any], int]) -> tuple[Any, np.ndarray]:
        point, number = job
        mask = held_out[number]
        model = fit_on(estimator, point | stages[-1], X, labels, groups, ~mask)
        answers = np.zeros((len(stages), mask.sum(), n_classes))
        for answer, stage in zip(answers, stages, strict=True):
            answer[:, model.classes_] = model.predict_proba(X[mask], **stage)
        return model if number == len(held_out) - 1 else None, answers  # A model can be large.

    trials: list[Trial] = []
    jobs = list(itertools.product(points, range(len(held_out))))
    with closing(map_fits(fit_and_answer, jobs, side_by_side)) as fits:
        for point in progress(points, "Grid search", unit="point"):
            (*_, model), by_mask = zip(*itertools.islice(fits, len(held_out)), strict=True)
            for stage, answer in zip(stages, np.concatenate(by_mask, axis=1), strict=True):
                brier = np.square(answer - np.eye(n_classes)[truth]).sum(1).mean()
                accuracy = np.mean(answer.argmax(1) == truth)
                if all(brier < trial.brier for trial in trials):
                    best_answers, best_model = answer, model.shortened(**stage) if stage else model
                trials.append(Trial(point | stage, accuracy=float(accuracy), brier=float(brier)))
    return Search(sorted(trials, key=lambda trial: trial.brier), best_answers, best_model)


def map_fits(
    fit: Callable[[Any], Any], jobs: Sequence[Any], side_by_side: bool
) -> Generator[Any, None, None]:
    """Each fit takes one core or, one after another, as many as its library can use."""
    yield from (map_on_cores if side_by_side and len(jobs) > 1 else map)(fit, jobs)


def fit_on(
    estimator: BaseEstimator,
    settings: Mapping[str, Any],
    X: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray | None,
    rows: np.ndarray,
) -> Any:
    model = clone(estimator).set_params(**settings)
    if groups is not None and has_fit_parameter(model, "groups"):
        return model.fit(X[rows], labels[rows], groups=groups[rows])
    return model.fit(X[rows], labels[rows])
