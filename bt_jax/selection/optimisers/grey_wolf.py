"""The binary grey wolf optimiser (paper B, Eqs. 14-20)."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from bt_jax.core.errors import UserError
from bt_jax.selection.optimisers.interface import Costs, Masks, Optimiser

# Each turns a wolf's continuous position, its present bits and a uniform draw into new bits.
TRANSFERS: dict[str, Callable[[Array, Array, Array], Array]] = {
    "sigmoid": lambda position, _, draw: draw < jax.nn.sigmoid(position),
    "centred": lambda position, _, draw: draw < jax.nn.sigmoid(10 * (position - 0.5)),
    "v_shaped": lambda position, bits, draw: bits ^ (draw < jnp.abs(jnp.tanh(position - bits))),
}
DEFAULT_TRANSFER = "centred"


class Pack(NamedTuple):
    wolves: Masks
    leaders: Bool[Array, "3 feature"]  # Alpha, beta and delta: the best seen so far.
    leader_costs: Float[Array, "3"]


def gwo(transfer: str = DEFAULT_TRANSFER) -> Optimiser:
    """The optimiser with one of `TRANSFERS`."""
    if transfer not in TRANSFERS:
        raise UserError(f"transfer must be one of {', '.join(TRANSFERS)}, not {transfer!r}.")
    return _with_transfer(transfer)


def encircle(
    pack: Pack,
    a: Array,
    r1: Float[Array, "3 wolf feature"],
    r2: Float[Array, "3 wolf feature"],
) -> Float[Array, "wolf feature"]:
    """Each wolf's continuous position: the mean of one step towards each leader (Eqs. 14-18)."""
    leaders = pack.leaders[:, None, :].astype(r1.dtype)
    distance = jnp.abs(2 * r2 * leaders - pack.wolves)
    alpha, beta, delta = leaders - a * (2 * r1 - 1) * distance
    return (alpha + beta + delta) / 3


@cache  # The same object each time, so that a compiled search is found again.
def _with_transfer(transfer: str) -> Optimiser:
    def ask(key: Array, pack: Pack, progress: Array) -> tuple[Masks, Pack]:
        draws = jax.random.uniform(key, (7, *pack.wolves.shape))
        position = encircle(pack, 2 * (1 - progress), draws[:3], draws[3:6])
        return TRANSFERS[transfer](position, pack.wolves, draws[6]), pack

    return Optimiser(init=_rank, ask=ask, tell=_tell)


def _rank(masks: Masks, costs: Costs) -> Pack:
    # Leaders have distinct costs. Otherwise one subset, met three times, would take every place.
    lowest, highest = [costs.min()], costs.max()
    for _ in range(2):
        lowest.append(jnp.where(costs > lowest[-1], costs, highest).min())
    leader_costs = jnp.stack(lowest)
    best = abs(costs - leader_costs[:, None]).argmin(axis=1)
    return Pack(wolves=masks, leaders=masks[best], leader_costs=leader_costs)


def _tell(pack: Pack, masks: Masks, costs: Costs) -> Pack:
    pool = jnp.concatenate([pack.leaders, masks])
    return _rank(pool, jnp.concatenate([pack.leader_costs, costs]))._replace(wolves=masks)
