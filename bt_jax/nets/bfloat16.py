"""Convolutions for training on a CPU, as bfloat16 matrix products that add up in float32.

XLA's own convolution widens bfloat16 to float32, and its gradient for the kernel is slower still.
Its matrix product is fast, but only if both sides lie in rows, and it copies 16-bit values
quickly only as integers. So arrays are rounded once, moved as bits, and pinned after each move.
Compile with `devices.jit(keep_barriers=True)`, or the pins are lost.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.layout import Layout, with_layout_constraint
from jaxtyping import Array, Float, UInt16

from bt_jax.core import devices
from bt_jax.core.process import has_bfloat16

_CELLS_IN_CACHE = 600  # A kernel's gradient is summed over groups of up to so many cells.
_MOST_GROUPS = 32


def convolve(
    x: Float[Array, "image h h c"], kernel: Float[Array, "side side c k"], stride: int
) -> Float[Array, "image rows rows k"]:
    """With "SAME" padding. The kernel's side is odd at stride 1, else one or two strides."""
    if stride == 1:
        return _convolve_in_place(x, kernel)
    side, outputs = len(kernel) // stride, kernel.shape[-1]
    x = _pad(x, (len(kernel) - stride) // 2)
    n, rows = len(x), x.shape[1] // stride
    # Whole blocks of a stride each way are cut into windows much faster than single pixels.
    blocks = x.reshape(n, rows, stride, rows, stride, -1).swapaxes(2, 3)
    if side > 1:
        blocks = pin(pin(blocks).reshape(n, rows, rows, -1))
    matrix = kernel.reshape(side, stride, side, stride, -1, outputs).swapaxes(1, 2)
    return _project(blocks, matrix.reshape(-1, outputs), side)


@jax.custom_vjp
def _convolve_in_place(x: Array, kernel: Array) -> Array:
    return _in_place_forward(x, kernel)[0]


def _in_place_forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    x, kernel = _round(x), _round(kernel)
    return _product(_patches(x, len(kernel)), kernel), (x, kernel)


def _in_place_backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    # The gradient's patches serve both results, so the input's need not be kept.
    x, kernel = saved
    side = len(kernel)
    patches = _patches(as_bits(gradient), side)
    to_kernel = _outer(x, patches).reshape(x.shape[-1], side, side, -1).transpose(1, 2, 0, 3)
    return _product(patches, kernel[::-1, ::-1].mT), pin(to_kernel[::-1, ::-1])


_convolve_in_place.defvjp(_in_place_forward, _in_place_backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _project(blocks: Array, matrix: Array, side: int) -> Array:
    """Each window of `side` × `side` blocks, times `matrix`."""
    return _project_forward(blocks, matrix, side)[0]


def _project_forward(blocks: Array, matrix: Array, side: int) -> tuple[Array, tuple[Array, ...]]:
    patches = _operand(_windows(_round(blocks), side) if side > 1 else as_bits(blocks))
    matrix = _round(matrix)
    return _product(patches, matrix), (blocks, patches, matrix)


def _project_backward(side: int, saved: tuple[Array, ...], gradient: Array) -> tuple[Array, Array]:
    blocks, patches, matrix = saved
    gradient = _round(gradient)
    to_blocks = _product(_operand(gradient), matrix.T).reshape(patches.shape)
    if side > 1:
        (to_blocks,) = jax.vjp(functools.partial(_windows, side=side), blocks)[1](to_blocks)
    return to_blocks, pin(_outer(gradient, patches).T)


_project.defvjp(_project_forward, _project_backward)


def _product(patches: Float[Array, "image h h ..."], kernel: UInt16[Array, "... k"]) -> Array:
    matrix = _operand(kernel).reshape(-1, kernel.shape[-1])
    flat = jnp.matmul(patches.reshape(-1, len(matrix)), matrix, preferred_element_type=jnp.float32)
    return pin(flat).reshape(*patches.shape[:3], -1)


def _outer(x: UInt16[Array, "image h h c"], patches: Float[Array, "image h h ..."]) -> Array:
    """The sum over all cells of each channel of `x` times each entry of the patch there."""
    n_cells = math.prod(x.shape[:3])
    wanted = min(1 << (n_cells // _CELLS_IN_CACHE).bit_length(), _MOST_GROUPS)
    n_groups = math.gcd(n_cells, wanted)
    shape = (n_groups, n_cells // n_groups, -1)
    # As a change of layout, a transpose goes to a fast routine, and not into a scalar loop.
    left = _operand(pin(pin(x.reshape(shape)), order=(0, 2, 1)).mT)
    by_group = jnp.matmul(left, patches.reshape(shape), preferred_element_type=jnp.float32)
    return pin(functools.reduce(jnp.add, pin(by_group)))  # XLA's sum over a first axis is slow.


def _patches(x: UInt16[Array, "image h h c"], side: int) -> Float[Array, "image h h side side c"]:
    return _operand(_windows(pin(_pad(x, side // 2)), side))


def _windows(x: Array, side: int) -> Array:
    # As gathers this is one pass, where slices would each be copied before they are joined.
    places = np.arange(x.shape[1] - side + 1)[:, None] + np.arange(side)
    x = x.at[:, :, places].get(mode="promise_in_bounds")
    return x.at[:, places].get(mode="promise_in_bounds").swapaxes(2, 3)


def _pad(x: Array, width: int) -> Array:
    return jnp.pad(x, ((0, 0), (width, width), (width, width), (0, 0)))


def _round(x: Array) -> Array:
    return pin(as_bits(x))


def as_bits(x: Array) -> Array:
    return jax.lax.bitcast_convert_type(x.astype(jnp.bfloat16), jnp.uint16)


def as_floats(bits: Array) -> Array:
    return pin(jax.lax.bitcast_convert_type(bits, jnp.bfloat16))


def _operand(bits: Array) -> Array:
    return as_floats(bits) if has_bfloat16() else pin(_widened(bits))


def factor(x: Array, dtype: Any) -> Array:
    """`x` rounded to `dtype`, for a product. A CPU with no bfloat16 is faster given float32."""
    if jnp.dtype(dtype) == jnp.bfloat16 and devices.platform() == "cpu" and not has_bfloat16():
        return _rounded(x)
    return x.astype(dtype)


@jax.custom_jvp
def _rounded(x: Array) -> Array:
    return _widened(as_bits(x))


# Bits have no gradient, and heat maps need one.
_rounded.defjvps(lambda tangent, *_: tangent.astype(jnp.float32))


def _widened(bits: Array) -> Array:
    return jax.lax.bitcast_convert_type(bits.astype(jnp.uint32) << 16, jnp.float32)


def pin(x: Array, order: tuple[int, ...] = ()) -> Array:
    """Has `x` written out, by default in rows. Fused with a reshape, its loop would be scalar."""
    layout = Layout(order or tuple(range(x.ndim)))
    return jax.lax.optimization_barrier(with_layout_constraint(x, layout))
