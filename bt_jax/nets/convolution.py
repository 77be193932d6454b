"""Unpadded 3 × 3 convolutions, whose outputs come grouped into 2 × 2 pooling windows."""

import itertools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def direct(
    x: Float[Array, "image h w c"], kernel: Float[Array, "3 3 c k"]
) -> Float[Array, "4 image rows columns k"]:
    """XLA's own convolution, which is cuDNN's on a GPU."""
    y = jax.lax.conv_general_dilated(
        x, kernel, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    n, height, width, k = y.shape
    y = y.reshape(n, height // 2, 2, width // 2, 2, k).transpose(2, 4, 0, 1, 3, 5)
    return y.reshape(4, *y.shape[2:])


@jax.checkpoint  # The patches are quicker to cut again than to store.
def by_patches(
    x: Float[Array, "h h"], kernel: Float[Array, "3 3 1 k"]
) -> Float[Array, "4 rows rows k"]:
    """A one-channel image's convolution, as a single matrix product."""
    n = len(x) // 2 - 1
    phases = x.reshape(n + 1, 2, n + 1, 2).transpose(1, 3, 0, 2)
    corners = list(itertools.product(range(2), repeat=2))
    offsets = [(i + a, j + b) for i in range(3) for j in range(3) for a, b in corners]
    patches = jnp.stack([phases[i % 2, j % 2, i // 2 :, j // 2 :][:n, :n] for i, j in offsets])
    return (patches.reshape(9, -1).T @ kernel.reshape(9, -1)).reshape(4, n, n, -1)
