"""Dropout masks that cost almost nothing.

JAX's generator takes longer than the layers that it would mask. Here it draws one seed for each
image, and an integer hash, which fuses into the layer, spreads that over the activations.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, UInt32


def draw_seeds(key: Array, n_images: int, n_layers: int) -> UInt32[Array, "image layer 2"]:
    return jax.random.bits(key, (n_images, n_layers, 2), jnp.uint32)


def survivors(
    seed: UInt32[Array, "*image 2"], shape: tuple[int, ...], rate: float
) -> Bool[Array, "..."]:
    """True with probability 1 - `rate`. The mixing steps are MurmurHash3's finaliser."""
    offset, salt = (seed[..., i].reshape(seed.shape[:-1] + (1,) * len(shape)) for i in (0, 1))
    bits = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape) + offset
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B) ^ salt
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits >= jnp.uint32(rate * 2**32)


def dropout(x: Array, seeds: UInt32[Array, "image 2"] | None, rate: float) -> Array:
    if seeds is None or not rate:
        return x
    return jnp.where(survivors(seeds, x.shape[1:], rate), x / (1 - rate), 0)
