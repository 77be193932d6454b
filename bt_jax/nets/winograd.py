"""Winograd's F(4 × 4, 3 × 3) convolution of one image (Lavin and Gray, 2016).

It takes a quarter of the multiplications of the direct form. Each 6 × 6 tile of input gives a
4 × 4 tile of output: Y = Aᵀ [(G g Gᵀ) ⊙ (Bᵀ d B)] A. The transforms and all sums are in float32,
and only the factors of ⊙ may be rounded to less.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

# With bfloat16 factors, results are off by 1%. The usual points, 0, ±1 and ±2, would double that.
_POINTS = np.array([0, 5 / 8, -5 / 8, 3 / 2, -3 / 2])
_contract = functools.partial(jnp.einsum, preferred_element_type=jnp.float32)


def _evaluation(n_terms: int) -> Float[np.ndarray, "6 term"]:
    """Takes a polynomial to its values at the points and at infinity."""
    return np.vstack([np.vander(_POINTS, n_terms, increasing=True), np.eye(n_terms)[-1]])


_AT, _G = _evaluation(4).T, _evaluation(3)
_BT = np.linalg.inv(_evaluation(6)).T.round(12)  # Exact zeros cost nothing.


class Kernel(NamedTuple):
    tiles: Float[Array, "36 c k"]  # G g Gᵀ in float32, in which the images' gradients add up.
    factor: Float[Array, "36 c k"]  # The same, in the type of all factors.
    transposed: Float[Array, "36 k c"]


def transform_kernel(kernel: Float[Array, "3 3 c k"], dtype: DTypeLike) -> Kernel:
    """Made once for all the images of a batch."""
    tiles = jnp.tensordot(np.einsum("ah,bw->bahw", _G, _G).reshape(36, 3, 3), kernel, 2)
    factor = jax.lax.stop_gradient(tiles).astype(dtype)
    return Kernel(tiles, factor, factor.mT)


def convolve(x: Float[Array, "h h c"], kernel: Kernel) -> Float[Array, "4 rows rows k"]:
    """The unpadded convolution of a square of even size, grouped into 2 × 2 pooling windows."""
    size = len(x) - 2
    spare = -size % 4
    windows = _convolve(jnp.pad(x, ((0, spare), (0, spare), (0, 0))), *kernel)
    return windows[:, : size // 2, : size // 2]


@jax.custom_vjp
def _convolve(x: Array, tiles: Array, factor: Array, transposed: Array) -> Array:
    n = len(x) // 4
    products = _contract("btc,bck->btk", _input_tiles(x, factor.dtype), factor)
    products = products.reshape(6, 6, n, 1, n, 1, -1)
    # A tile holds two windows each way. Their weights are broadcast, where a stack of the results
    # would be stored, so the whole transform fuses into the pooling that follows.
    weights = [_AT[corner::2].T[..., None] for corner in (0, 1)]
    halves = [_weigh(across, products) for across in weights]
    corners = [_weigh(down[..., None, None], half) for down in weights for half in halves]
    return jnp.stack([corner.reshape(2 * n, 2 * n, -1) for corner in corners])


def _forward(x: Array, tiles: Array, factor: Array, transposed: Array) -> tuple[Array, tuple]:
    # The input's tiles are twice its size: making them again is cheaper than storing them.
    return _convolve(x, tiles, factor, transposed), (x, transposed)


def _backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array, None, None]:
    x, transposed = saved
    n, dtype = len(x) // 4, transposed.dtype
    y, places = gradient.reshape(2, 2, n, 2, n, 2, -1), list(np.ndindex(2, 2))
    half = _mix(_AT.T, [y[corner, :, :, window] for window, corner in places])
    products = _mix(_AT.T, [half[:, corner, :, :, window] for window, corner in places], dtype)
    products = products.reshape(36, n * n, -1)
    tiles = _contract("btk,bkc->btc", products, transposed).reshape(6, 6, n, n, -1)
    # Left to itself, XLA would store both padded terms of this sum, and add them many times.
    across = jax.lax.optimization_barrier(_overlap_add(_mix(_BT.T, tiles), axis=2))
    to_input = _overlap_add(_mix(_BT.T, across), axis=0)
    return to_input, _contract("btc,btk->bck", _input_tiles(x, dtype), products), None, None


_convolve.defvjp(_forward, _backward)


def _weigh(weights: Iterable[np.ndarray], planes: Sequence[Array] | Array) -> Array:
    """A weighted sum, spelt out so that its zeros vanish and the rest fuses into one loop."""
    first, *rest = [np.float32(w) * planes[j] for j, w in enumerate(weights) if w.any()]
    return sum(rest, first)


def _mix(matrix: np.ndarray, planes: Sequence[Array] | Array, dtype: DTypeLike = "f4") -> Array:
    return jnp.stack([_weigh(row, planes).astype(dtype) for row in matrix])


def _input_tiles(x: Float[Array, "h h c"], dtype: DTypeLike) -> Float[Array, "36 tile c"]:
    reach = len(x) - 5

    def taps(array: Array, axis: int) -> list[Array]:
        return [jax.lax.slice_in_dim(array, j, j + reach, 4, axis) for j in range(6)]

    half = _mix(_BT, taps(x, 0))
    return _mix(_BT, taps(half, 2), dtype).reshape(36, -1, x.shape[-1])


def _overlap_add(taps: Array, axis: int) -> Array:
    """Lays tiles of six `taps` along `axis`, four apart, and adds where they overlap."""

    def pad(part: Array, before: int, after: int) -> Array:
        widths = [(0, 0)] * part.ndim
        widths[0], widths[axis + 1] = (0, 4 - len(part)), (before, after)
        return jnp.pad(part, widths)

    total = jnp.moveaxis(pad(taps[:4], 0, 1) + pad(taps[4:], 1, 0), 0, axis + 1)
    total = jax.lax.collapse(total, axis, axis + 2)
    return jax.lax.slice_in_dim(total, 0, total.shape[axis] - 2, axis=axis)
