"""Unpadded 3 × 3 convolutions, whose outputs come grouped into 2 × 2 pooling windows."""

import itertools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_CORNERS = list(itertools.product(range(2), repeat=2))
_TAPS = list(itertools.product(range(3), repeat=2))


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


@jax.custom_vjp
def of_pixels(x: Float[Array, "h h"], kernel: Float[Array, "3 3 1 k"]) -> Float[Array, "4 n n k"]:
    """A one-channel image's convolution, as sums that fuse into the pooling that follows.

    The pixels get no gradient.
    """

    def corner(a: int, b: int) -> Array:
        first, *rest = [_plane(x, a + i, b + j)[..., None] * kernel[i, j] for i, j in _TAPS]
        return sum(rest, first)

    return jnp.stack([corner(a, b) for a, b in _CORNERS])


def _backward(x: Array, gradient: Array) -> tuple[None, Array]:
    patches = jnp.stack([_plane(x, a + i, b + j) for i, j in _TAPS for a, b in _CORNERS])
    return None, (patches.reshape(9, -1) @ jax.lax.collapse(gradient, 0, 3)).reshape(3, 3, 1, -1)


of_pixels.defvjp(lambda x, kernel: (of_pixels(x, kernel), x), _backward)


def _plane(x: Array, row: int, column: int) -> Float[Array, "n n"]:
    """The pixel at this offset from each pooling window."""
    reach = len(x) - 3
    return jax.lax.slice(x, (row, column), (row + reach, column + reach), (2, 2))
