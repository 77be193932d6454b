"""What the search relies on in an optimiser. `check_optimiser` runs every check on yours."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from bt_jax.selection.optimisers.interface import Costs, Masks, Optimiser
from bt_jax.selection.plugins import find_optimiser

_SHAPE = (6, 15)
_N_ITER = 8


def check_optimiser(optimiser: Optimiser | str) -> None:
    """Raises AssertionError, naming the rule, if the optimiser breaks one."""
    for check in CHECKS:
        check(find_optimiser(optimiser))


def check_shapes(optimiser: Optimiser) -> None:
    """Masks and state keep their shapes and dtypes, down to three candidates and one feature."""
    for shape in (_SHAPE, (3, 1), (7, 2)):
        masks = jax.ShapeDtypeStruct(shape, bool)
        costs = jax.ShapeDtypeStruct(shape[:1], jnp.float32)
        state = jax.eval_shape(optimiser.init, masks, costs)
        proposed, asked = jax.eval_shape(optimiser.ask, jax.random.key(0), state, jnp.float32(0))
        told = jax.eval_shape(optimiser.tell, state, masks, costs)
        for what, found, expected in (
            ("masks that ask returns", proposed, masks),
            ("state that ask returns", asked, state),
            ("state that tell returns", told, state),
        ):
            _require(
                _layout(found) == _layout(expected),
                f"The {what} must be {_layout(expected)}, not {_layout(found)}.",
            )


def check_randomness(optimiser: Optimiser) -> None:
    """All randomness comes from the key, and the key is used."""
    first, again, other = (_play(optimiser, jax.random.key(seed))[0] for seed in (0, 0, 1))
    _require(
        np.array_equal(first, again),
        "One key gave two different searches. Draw from ask's key only, and keep no other state.",
    )
    _require(not np.array_equal(first, other), "Two keys gave one search. Draw from ask's key.")


def check_many_seeds(optimiser: Optimiser) -> None:
    """Under `vmap`, each seed proposes what it would alone."""
    keys = jax.random.split(jax.random.key(0), 2)
    together = jax.vmap(lambda key: _play(optimiser, key)[0])(keys)
    _require(
        np.array_equal(together[1], _play(optimiser, keys[1])[0]),
        "A seed searched differently under vmap. Use pure JAX functions only.",
    )


def check_ties(optimiser: Optimiser) -> None:
    """A generation whose costs are all zero puts no NaN in the state."""
    _, state = _play(optimiser, jax.random.key(0), lambda masks: jnp.zeros(len(masks), jnp.float32))
    floats = [leaf for leaf in jax.tree.leaves(state) if jnp.issubdtype(leaf.dtype, jnp.floating)]
    _require(
        not any(np.isnan(leaf).any() for leaf in floats),
        "Equal costs put NaN in the state. Do not divide by a cost, or by the costs' spread.",
    )


CHECKS = (check_shapes, check_randomness, check_many_seeds, check_ties)


def _play(
    optimiser: Optimiser,
    key: Array,
    cost: Callable[[Masks], Costs] = lambda masks: masks.mean(axis=1, dtype=jnp.float32),
) -> tuple[Array, Any]:
    """Every generation of a short search, and its last state. Each call traces afresh."""

    def iterate(state: Any, step: Array) -> tuple[Any, Masks]:
        masks, state = optimiser.ask(jax.random.fold_in(key, step), state, step / _N_ITER)
        return optimiser.tell(state, masks, cost(masks)), masks

    @jax.jit
    def play(start: Masks) -> tuple[Any, Array]:
        return jax.lax.scan(iterate, optimiser.init(start, cost(start)), jnp.arange(_N_ITER))

    state, generations = play(np.random.default_rng(0).random(_SHAPE) < 0.5)
    return generations, state


def _layout(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", tree)


def _require(condition: bool, message: str) -> None:
    if not condition:  # A bare assert would vanish under `python -O`.
        raise AssertionError(message)
