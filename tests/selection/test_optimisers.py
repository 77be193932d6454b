import math
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from bt_jax.selection import check_optimiser, gwo
from bt_jax.selection.optimisers import OPTIMISERS
from bt_jax.selection.optimisers.grey_wolf import TRANSFERS

pytestmark = pytest.mark.usefixtures("quick_compilation")

RANDOM = OPTIMISERS["random"]


@pytest.mark.parametrize("name", OPTIMISERS)
def test_built_in_optimisers_keep_the_contract(name):
    check_optimiser(name)


def ask_with_numpy(key, state, progress):
    return jnp.asarray(np.random.default_rng().random(state.shape) < 0.5), state


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"ask": lambda key, state, _: (1.0 * state, state)}, "masks that ask returns"),
        ({"tell": lambda state, masks, costs: state[1:]}, "state that tell returns"),
        ({"ask": ask_with_numpy}, "One key gave two"),
        ({"ask": lambda key, state, _: (state, state)}, "Two keys gave one"),
        (
            {
                "init": lambda masks, costs: masks * (costs / costs.sum())[:, None],
                "ask": lambda key, state, _: (jax.random.bernoulli(key, 0.5 + state), state),
            },
            "NaN",
        ),
    ],
)
def test_the_contract_catches_faults(fault, message):
    with pytest.raises(AssertionError, match=message):
        check_optimiser(replace(RANDOM, **fault))


def scalar_step(wolves, leaders, a, draws, transfer):
    """Paper B's Eqs. 14-20, one number at a time."""
    moved = np.zeros_like(wolves)
    for i, j in np.ndindex(wolves.shape):
        bit, position = int(wolves[i, j]), 0.0
        for rank in range(3):
            big_a = 2 * a * draws[rank, i, j] - a
            big_c = 2 * draws[3 + rank, i, j]
            leader = int(leaders[rank, j])
            position += (leader - big_a * abs(big_c * leader - bit)) / 3
        draw = draws[6, i, j]
        if transfer == "sigmoid":
            moved[i, j] = draw < 1 / (1 + math.exp(-position))
        elif transfer == "centred":
            moved[i, j] = draw < 1 / (1 + math.exp(-10 * (position - 0.5)))
        else:
            moved[i, j] = 1 - bit if draw < abs(math.tanh(position - bit)) else bit
    return moved


@pytest.mark.parametrize("transfer", TRANSFERS)
@pytest.mark.parametrize(("progress", "a"), [(0.0, 2.0), (0.75, 0.5)])
def test_the_wolves_move_as_the_equations_say(transfer, progress, a):
    rng = np.random.default_rng(0)
    wolves, costs = rng.random((8, 40)) < 0.5, rng.random(8, np.float32)
    key, optimiser = jax.random.key(1), gwo(transfer)
    actual, _ = optimiser.ask(key, optimiser.init(wolves, costs), progress)
    draws = np.asarray(jax.random.uniform(key, (7, 8, 40)), float)
    expected = scalar_step(wolves, wolves[costs.argsort()[:3]], a, draws, transfer)
    np.testing.assert_array_equal(actual, expected)


def test_leaders_are_the_best_three_so_far_each_once():
    subsets = jnp.eye(6, dtype=bool)
    pack = gwo().init(subsets[:3], jnp.array([0.3, 0.1, 0.5]))
    pack = gwo().tell(pack, subsets[jnp.array([1, 4, 5])], jnp.array([0.1, 0.4, 0.9]))
    assert pack.leaders.argmax(axis=1).tolist() == [1, 0, 4]
