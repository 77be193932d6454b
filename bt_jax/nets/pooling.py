"""Bias, ReLU, 2 × 2 max pooling and dropout as one step.

Pooling commutes with ReLU, so it comes first and leaves that a quarter of the work.
In training, the last two bits of each float32 output say which of its four inputs won. So the
gradient needs nothing but the output, which the next layer keeps anyway.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt32

from bt_jax.nets.dropout import survivors

_CORNER_BITS = 3
_LEAST = 1e-30  # Far above a marked zero.


@functools.partial(jax.custom_vjp, nondiff_argnums=(3,))
def relu_pool_dropout(
    windows: Float[Array, "4 *image h w channel"],
    bias: Float[Array, " channel"],
    seed: UInt32[Array, "*image 2"] | None,
    rate: float,
) -> Float[Array, "*image h w channel"]:
    """`windows` holds the four corners of each pooling window. Without a seed, `rate` is 0."""
    return _activate(functools.reduce(jnp.maximum, windows) + bias, seed, rate)


def _activate(drive: Array, seed: Array | None, rate: float) -> Array:
    dead = drive < _LEAST  # Asked the other way, it would turn a NaN into a healthy-looking zero.
    if seed is not None:
        dead |= ~survivors(seed, drive.shape[-3:], rate)
    return jnp.where(dead, 0, drive * (1 / (1 - rate)))


def _forward(windows: Array, bias: Array, seed: Array | None, rate: float) -> tuple[Array, Array]:
    # The bias goes first: a black background sums to exactly 0, on which a mark would be lost.
    peak = functools.reduce(jnp.maximum, (_mark(one + bias, i) for i, one in enumerate(windows)))
    output = _activate(peak, seed, rate)
    marked = jnp.where(output == 0, 0, _mark(output, _corner(peak)))
    marked = _stored(marked)
    return marked.astype(windows.dtype), marked


def _backward(rate: float, marked: Array, gradient: Array) -> tuple[Array, Array, None]:
    alive = _stored(jnp.where(marked == 0, 0, gradient * (1 / (1 - rate))))
    # Flat, because XLA vectorises a short last axis badly here.
    windows = jnp.where(_corner(marked).ravel() == jnp.arange(4)[:, None], alive.ravel(), 0)
    windows = _stored(windows).reshape(4, *alive.shape)
    return windows, alive.sum(range(alive.ndim - 1)), None


relu_pool_dropout.defvjp(_forward, _backward)


def _stored(x: Array) -> Array:
    """Keeps a CPU from fusing the work for `x` into each loop that reads it."""
    return jax.lax.platform_dependent(x, cpu=jax.lax.optimization_barrier, default=lambda x: x)


def _mark(values: Array, corner: Array | int) -> Array:
    return (values.astype(jnp.float32).view(jnp.int32) & ~_CORNER_BITS | corner).view(jnp.float32)


def _corner(marked: Array) -> Array:
    return marked.view(jnp.int32) & _CORNER_BITS
