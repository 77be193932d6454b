"""Population-based incremental learning: each feature has a chance, which follows the winners."""

import jax
import jax.numpy as jnp
from jax import Array

from bt_jax.selection import Optimiser

RATE = 0.2


def init(masks: Array, costs: Array) -> Array:
    return tell(jnp.full(masks.shape, 0.5, jnp.float32), masks, costs)


def ask(key: Array, chances: Array, progress: Array) -> tuple[Array, Array]:
    return jax.random.bernoulli(key, chances), chances


def tell(chances: Array, masks: Array, costs: Array) -> Array:
    winner = masks[jnp.argmin(costs)]
    return jnp.clip((1 - RATE) * chances + RATE * winner, 0.02, 0.98)


pbil = Optimiser(init, ask, tell)
