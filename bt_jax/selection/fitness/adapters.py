"""Makes a fitness of a function that scores one subset, or of a scikit-learn classifier."""

from collections.abc import Callable
from functools import lru_cache

import jax
import numpy as np
from jaxtyping import Array
from sklearn.base import BaseEstimator, clone

from bt_jax.selection.fitness.interface import Fitness, Problem


@lru_cache(maxsize=64)  # The same object each time, so that a compiled search is found again.
def from_function(error: Callable[[Array, Problem], Array]) -> Fitness:
    """`error(mask, problem)` is JAX code that returns one number."""
    return Fitness(errors=jax.vmap(error, in_axes=(0, None)))


def from_classifier(classifier: BaseEstimator, seed: int) -> Fitness:
    """Fits a copy of `classifier` for every fold of every subset not met before."""
    classifier = seeded(classifier, seed)

    def error(mask: Array, problem: Problem) -> float:
        features, wrong = problem.features[:, mask], np.empty(len(problem.labels), bool)
        for fold in range(problem.n_folds):
            held_out = problem.folds == fold
            model = clone(classifier).fit(features[~held_out], problem.labels[~held_out])
            wrong[held_out] = model.predict(features[held_out]) != problem.labels[held_out]
        return problem.weights[wrong].sum(dtype=np.float64)

    def errors(masks: Array, prepared: tuple[Problem, dict[bytes, float]]) -> list[float]:
        problem, known = prepared
        names = [np.packbits(mask).tobytes() for mask in masks]
        for name, mask in zip(names, masks, strict=True):
            if name not in known:
                known[name] = error(mask, problem)
        return [known[name] for name in names]

    return Fitness(errors=errors, prepare=lambda problem, _: (problem, {}), compiled=False)


def seeded(classifier: BaseEstimator, seed: int) -> BaseEstimator:
    """A copy in which every `random_state` that was left unset is `seed`."""
    settings = classifier.get_params().items()
    unset = [name for name, value in settings if name.endswith("random_state") and value is None]
    return clone(classifier).set_params(**dict.fromkeys(unset, seed))
