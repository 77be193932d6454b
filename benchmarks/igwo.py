"""One search (20 wolves, 50 iterations, 84 features), against the same scored by scikit-learn."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.datasets import make_classification
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.timing import Timing, measure, skipped
from bt_jax.core import devices
from bt_jax.selection import Fitness, Objective, Problem, gwo, knn, nb, search
from bt_jax.selection.fitness.adapters import from_classifier
from bt_jax.selection.searching import SIZE_WEIGHT

N_WOLVES, N_FEATURES, N_FOLDS = 20, 84, 5
TUNED = "bare fit and predict, and no subset is scored twice"
# Brute force is scikit-learn's fastest search here. By default it builds trees for small subsets.
MODELS = {
    "KNN": (knn, KNeighborsClassifier(algorithm="brute")),
    "naive Bayes": (nb, GaussianNB()),
}
# Model, rows, classes.
CASES = [("KNN", 176, 2), ("naive Bayes", 176, 2), ("naive Bayes", 4570, 4), ("KNN", 4570, 4)]


def run(quick: bool) -> Iterator[Timing]:
    n_iter = 1 if quick else 50
    on_gpu = devices.platform() == "gpu"
    for model, n_rows, n_classes in CASES[:2] if quick else CASES[2:] if on_gpu else CASES:
        work = f"IGWO, {model}, {n_rows:,} rows"
        fitness, classifier = MODELS[model]
        table, labels = make_classification(
            n_rows, N_FEATURES, n_informative=12, n_classes=n_classes, random_state=1
        )
        problem = Problem.from_table(table, labels, np.arange(n_rows) % N_FOLDS)
        slow = (model, n_rows) == ("KNN", 4570)
        ours = partial(_search, fitness, problem, n_iter)
        yield measure(work, "bt_jax", ours, repeats=1 if slow and not on_gpu else 9)

        # The peers do not pay for compiling the wolves' moves.
        idle = Fitness(errors=lambda masks, _: np.zeros(len(masks)), compiled=False)
        _search(idle, problem, n_iter)
        once = partial(measure, work, repeats=1, warm_up=False)
        tuned = partial(_search, from_classifier(classifier, seed=0), problem, n_iter)
        yield once("scikit-learn, tuned", tuned, note=TUNED)
        if not slow:
            plain = Fitness(errors=partial(_cross_validate, classifier), compiled=False)
            yield once("scikit-learn, cross_val_score", partial(_search, plain, problem, n_iter))
        if n_rows == 176:
            rival, name = partial(_niapy, classifier, problem, n_iter), "NiaPy + scikit-learn"
            yield skipped(work, name, "niapy") or once(name, rival, note=TUNED)


def _cross_validate(classifier: BaseEstimator, masks: np.ndarray, problem: Problem) -> list[float]:
    score = partial(
        cross_val_score, classifier, y=problem.labels, cv=PredefinedSplit(problem.folds)
    )
    return [1 - score(problem.features[:, mask]).mean() for mask in masks]


def _search(fitness: Fitness, problem: Problem, n_iter: int) -> object:
    return search(gwo(), Objective(fitness, problem), [0], n_candidates=N_WOLVES, n_iter=n_iter)


def _niapy(classifier: BaseEstimator, problem: Problem, n_iter: int) -> object:
    from niapy.algorithms.basic import GreyWolfOptimizer
    from niapy.problems import Problem as NiaProblem
    from niapy.task import Task

    objective = Objective(from_classifier(classifier, seed=0), problem)

    class Subsets(NiaProblem):
        def _evaluate(self, position: np.ndarray) -> float:
            masks: Any = position[None] > 0.5
            error = objective.fitness.errors(masks, objective.prepared)[0] if masks.any() else 1
            return (1 - SIZE_WEIGHT) * error + SIZE_WEIGHT * masks.mean()

    task = Task(Subsets(N_FEATURES, lower=0, upper=1), max_evals=N_WOLVES * (n_iter + 1))
    return GreyWolfOptimizer(population_size=N_WOLVES, seed=0).run(task)
