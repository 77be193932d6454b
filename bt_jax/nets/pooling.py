"""Bias, ReLU, 2 × 2 max pooling and dropout as one step.

Pooling commutes with bias and ReLU, so it comes first and leaves them a quarter of the work.
The gradient needs one byte for each output: which of its four inputs won, if any.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt32

from bt_jax.nets.dropout import survivors

_NO_WINNER = 4


@functools.partial(jax.custom_vjp, nondiff_argnums=(3,))
def relu_pool_dropout(
    windows: Float[Array, "4 *image h w channel"],
    bias: Float[Array, " channel"],
    seed: UInt32[Array, "*image 2"] | None,
    rate: float,
) -> Float[Array, "*image h w channel"]:
    """`windows` holds the four corners of each pooling window. Without a seed, `rate` is 0."""
    return _forward(windows, bias, seed, rate)[0]


def _forward(windows: Array, bias: Array, seed: Array | None, rate: float) -> tuple[Array, Array]:
    a, b, c, d = windows
    upper, lower = jnp.maximum(a, b), jnp.maximum(c, d)
    winner = jnp.where(upper >= lower, jnp.where(a >= b, 0, 1), jnp.where(c >= d, 2, 3))
    peak = jnp.maximum(upper, lower) + bias
    dead = peak <= 0  # Not `peak > 0`, which would turn a NaN into a healthy-looking zero.
    if seed is not None:
        dead |= ~survivors(seed, peak.shape[-3:], rate)
    output = jnp.where(dead, 0, peak * (1 / (1 - rate)))
    return output, jnp.where(dead, _NO_WINNER, winner).astype(jnp.uint8)


def _backward(rate: float, winner: Array, gradient: Array) -> tuple[Array, Array, None]:
    gradient = gradient * (1 / (1 - rate))
    corners = jnp.arange(4, dtype=winner.dtype).reshape(4, *[1] * winner.ndim)
    windows = jnp.where(winner == corners, gradient, 0)
    alive = jnp.where(winner == _NO_WINNER, 0, gradient)
    return windows, alive.sum(range(gradient.ndim - 1)), None


relu_pool_dropout.defvjp(_forward, _backward)
