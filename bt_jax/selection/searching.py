"""The search loop that every optimiser and fitness shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, UInt32

from bt_jax.core import devices
from bt_jax.core.errors import UserError
from bt_jax.selection.fitness.interface import Fitness, Problem
from bt_jax.selection.optimisers.interface import Masks, Optimiser

SIZE_WEIGHT = 0.01
_SMALL_PROBLEM = 2**19  # Values that a fitness has prepared: about 1,000 rows of 84 features.


class Objective:
    """cost = (1 - size_weight) × error + size_weight × the share of features kept (Eq. 13).

    The problem's columns come best first: a subset over `max_size` loses its last ones.
    """

    def __init__(
        self,
        fitness: Fitness,
        problem: Problem,
        *,
        max_size: int | None = None,
        size_weight: float = SIZE_WEIGHT,
    ) -> None:
        self.fitness = fitness
        self.n_features = problem.features.shape[1]
        self.max_size = min(max_size or self.n_features, self.n_features)
        self.size_weight = size_weight
        self.prepared = fitness.prepare(problem, self.max_size)


class SearchResult(NamedTuple):
    """Generation 0 is the random start."""

    masks: Bool[np.ndarray, "seed feature"]  # The best subset seen.
    best_costs: Float[np.ndarray, "seed generation"]  # The lowest so far.
    mean_costs: Float[np.ndarray, "seed generation"]


def search(
    optimiser: Optimiser,
    objective: Objective,
    seeds: Sequence[int],
    *,
    n_candidates: int = 20,
    n_iter: int = 50,
) -> SearchResult:
    """Runs all seeds at once. Each costs exactly `n_candidates * (n_iter + 1)` evaluations.

    A seed gives every optimiser the same first generation.
    """
    plan = _Plan(
        optimiser=optimiser,
        shape=(n_candidates, objective.n_features),
        n_iter=n_iter,
        max_size=objective.max_size,
        size_weight=objective.size_weight,
    )
    run: Callable[..., Any] = _run_from_python
    if objective.fitness.compiled:
        # By the table alone, so that a seed meets the same rounding alone as in a batch.
        is_small = devices.count_values(objective.prepared) < _SMALL_PROBLEM
        run = _run_briefly if is_small and jax.default_backend() == "cpu" else _run_compiled
    outcome = run(plan, objective.fitness, objective.prepared, _draw(plan, seeds))
    masks, (best_costs, mean_costs) = jax.device_get(outcome)
    if not np.isfinite(mean_costs).all():
        raise UserError(
            "The fitness returned NaN or infinity. Make it return a finite error for every "
            "subset, also where a feature is constant or a fold lacks a class."
        )
    return SearchResult(masks=masks, best_costs=best_costs.T, mean_costs=mean_costs.T)


@dataclass(frozen=True)
class _Plan:
    optimiser: Optimiser
    shape: tuple[int, int]
    n_iter: int
    max_size: int
    size_weight: float


class _Draws(NamedTuple):
    first_masks: Bool[np.ndarray, "seed candidate feature"]
    keys: UInt32[np.ndarray, "generation seed 2"]


def _draw(plan: _Plan, seeds: Sequence[int]) -> _Draws:
    """In NumPy, because JAX takes longer to compile its generator than a small search to run."""
    rngs = list(map(np.random.default_rng, seeds))
    return _Draws(
        first_masks=np.stack([rng.integers(2, size=plan.shape, dtype=bool) for rng in rngs]),
        keys=np.stack(
            [rng.integers(2**32, size=(plan.n_iter + 1, 2), dtype=np.uint32) for rng in rngs], 1
        ),
    )


class _Hunt(NamedTuple):
    """One seed's search, waiting for the errors of `masks`."""

    state: Any
    masks: Masks
    best_mask: Bool[Array, " feature"]
    best_cost: Array


def _run_whole(plan: _Plan, fitness: Fitness, prepared: Any, draws: _Draws) -> Any:
    def iterate(hunts: _Hunt, step: tuple[Any, Any]) -> tuple[_Hunt, Any]:
        # The seeds' candidates are scored as one generation, so a fitness can bound its memory.
        errors = fitness.errors(hunts.masks.reshape(-1, plan.shape[1]), prepared)
        return _advance(plan, hunts, errors, *step)

    steps = np.arange(plan.n_iter + 1, dtype=np.int32), draws.keys
    hunts, history = lax.scan(iterate, _start(plan, draws.first_masks), steps)
    return hunts.best_mask, history


_run_compiled = jax.jit(_run_whole, static_argnums=(0, 1))
_run_briefly = jax.jit(
    _run_whole,
    static_argnums=(0, 1),
    compiler_options=devices.cpu_tuning(cores_are_busy=False, brief=True),
)


def _run_from_python(plan: _Plan, fitness: Fitness, prepared: Any, draws: _Draws) -> Any:
    hunts, history = _start(plan, draws.first_masks), []
    for generation, keys in enumerate(draws.keys):
        masks: Any = np.asarray(hunts.masks).reshape(-1, plan.shape[1])
        errors = np.asarray(fitness.errors(masks, prepared), np.float32)
        hunts, costs = _advance(plan, hunts, errors, generation, keys)
        history.append(costs)
    return hunts.best_mask, np.array(history).swapaxes(0, 1)


@partial(jax.jit, static_argnums=0)
def _start(plan: _Plan, first_masks: Array) -> _Hunt:
    def start(masks: Masks) -> _Hunt:
        masks = _repair(masks, plan.max_size)
        # Only a placeholder of the right shapes: `_advance` calls `init` with the real costs.
        state = plan.optimiser.init(masks, jnp.zeros(len(masks), jnp.float32))
        return _Hunt(state=state, masks=masks, best_mask=masks[0], best_cost=jnp.float32(jnp.inf))

    return jax.vmap(start)(first_masks)


@partial(jax.jit, static_argnums=0)
def _advance(
    plan: _Plan, hunts: _Hunt, errors: Array, generation: Array, keys: Array
) -> tuple[_Hunt, Any]:
    """Tells each seed's optimiser its costs, and asks for the next generation."""
    n_masks = len(hunts.masks) * plan.shape[0]
    if errors.shape != (n_masks,):
        raise UserError(
            f"The fitness must return one number for each subset: shape ({n_masks},) "
            f"for this generation, not {errors.shape}."
        )

    # From a table: XLA may fuse either of two products with their sum, and then ties would break.
    penalties = np.linspace(0, plan.size_weight, plan.shape[1] + 1, dtype=np.float32)

    def advance(hunt: _Hunt, errors: Array, key_words: Array) -> tuple[_Hunt, Any]:
        penalty = jnp.asarray(penalties)[hunt.masks.sum(axis=1)]
        costs = (1 - plan.size_weight) * errors.astype(jnp.float32) + penalty
        state = lax.cond(
            generation == 0,
            lambda: plan.optimiser.init(hunt.masks, costs),
            lambda: plan.optimiser.tell(hunt.state, hunt.masks, costs),
        )
        key = jax.random.wrap_key_data(key_words, impl="threefry2x32")
        masks, state = plan.optimiser.ask(key, state, generation / plan.n_iter)
        if masks.shape != plan.shape or masks.dtype != bool:
            raise UserError(
                f"The optimiser's ask must return boolean masks of shape {plan.shape}, "
                f"not {masks.dtype} of shape {masks.shape}."
            )
        least = costs.min()
        hunt = hunt._replace(
            state=state,
            masks=_repair(masks, plan.max_size),
            best_mask=jnp.where(least < hunt.best_cost, hunt.masks[costs.argmin()], hunt.best_mask),
            best_cost=jnp.minimum(least, hunt.best_cost),
        )
        return hunt, (hunt.best_cost, costs.mean())

    return jax.vmap(advance)(hunts, errors.reshape(len(hunts.masks), -1), keys)


def _repair(masks: Masks, max_size: int) -> Masks:
    """Keeps each subset's first `max_size` features, and gives an empty one the very first."""
    n_features = masks.shape[1]
    if max_size < n_features:
        masks &= jnp.cumsum(masks, axis=1) <= max_size
    return masks | (~masks.any(axis=1, keepdims=True) & (jnp.arange(n_features) == 0))
