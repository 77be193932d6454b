"""Binary particle swarm optimisation, after Kennedy and Eberhart (1997)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from bt_jax.selection.optimisers.interface import Costs, Masks, Optimiser

# There is no inertia below 1: a velocity that decays to zero makes its bit a coin toss.
PULL = 2.0
SPEED_LIMIT = 4.0


class Swarm(NamedTuple):
    particles: Masks
    velocity: Float[Array, "candidate feature"]
    own_best: Masks
    own_best_costs: Costs


def _init(masks: Masks, costs: Costs) -> Swarm:
    velocity = jnp.zeros(masks.shape, jnp.float32)
    return Swarm(particles=masks, velocity=velocity, own_best=masks, own_best_costs=costs)


def _ask(key: Array, swarm: Swarm, progress: Array) -> tuple[Masks, Swarm]:
    own, social, draw = jax.random.uniform(key, (3, *swarm.particles.shape), jnp.float32)
    here = swarm.particles.astype(jnp.float32)
    swarm_best = swarm.own_best[jnp.argmin(swarm.own_best_costs)]
    pull = PULL * (own * (swarm.own_best - here) + social * (swarm_best - here))
    velocity = jnp.clip(swarm.velocity + pull, -SPEED_LIMIT, SPEED_LIMIT)
    return draw < jax.nn.sigmoid(velocity), swarm._replace(velocity=velocity)


def _tell(swarm: Swarm, masks: Masks, costs: Costs) -> Swarm:
    improved = costs < swarm.own_best_costs
    return swarm._replace(
        particles=masks,
        own_best=jnp.where(improved[:, None], masks, swarm.own_best),
        own_best_costs=jnp.minimum(costs, swarm.own_best_costs),
    )


pso = Optimiser(init=_init, ask=_ask, tell=_tell)
