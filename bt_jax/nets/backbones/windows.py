"""Convolution and pooling. A padded window has zeros on both sides, as in PyTorch.

On a CPU, XLA is fast only at a plain convolution's forward pass in float32. Depthwise convolution
and pooling are therefore sums over shifted copies of the image, which fuse into one loop, and a
gradient is another forward pass or a matrix product. A convolution in bfloat16 is a matrix product
too, whose arrays are moved as bits and pinned, for the reasons given in `nets/bfloat16.py`.
"""

import functools
import itertools
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from bt_jax.core import devices
from bt_jax.nets.bfloat16 import as_bits, as_floats, factor, pin

Maps = Float[Array, "image h w channel"]
Kernel = Float[Array, "h w channel filter"]  # With one channel, it is depthwise.

_SMALL_MAP = 10  # Up to this side, a matrix product is faster than XLA's convolution.


def convolve(x: Maps, kernel: Kernel, stride: int, padded: bool) -> Maps:
    """Multiplies in the kernel's type, and adds up in float32."""
    on_cpu = devices.platform() == "cpu"
    if on_cpu and kernel.dtype == jnp.bfloat16:
        return _in_bfloat16(x, kernel, stride, padded)
    x = _pad(x, kernel.shape[:2], padded, 0).astype(kernel.dtype)
    return (_on_cpu if on_cpu else _by_xla)(x, kernel, stride).astype(jnp.float32)


def max_pool(x: Maps, window: tuple[int, ...], stride: int, padded: bool) -> Maps:
    return functools.reduce(jnp.maximum, _shifts(_pad(x, window, padded, -jnp.inf), window, stride))


def mean_pool(x: Maps, window: tuple[int, ...], stride: int, padded: bool) -> Maps:
    shifts = _shifts(_pad(x, window, padded, 0), window, stride)
    return functools.reduce(operator.add, shifts) / len(shifts)


def _by_xla(x: Maps, kernel: Kernel, stride: int) -> Maps:
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        "VALID",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1] // kernel.shape[2],
    )


def _in_bfloat16(x: Maps, kernel: Kernel, stride: int, padded: bool) -> Maps:
    window, (channels, filters) = kernel.shape[:2], kernel.shape[2:]
    if window == (1, 1):
        return _product(x[:, ::stride, ::stride], kernel)
    if channels < 4 * filters:
        bits = pin(_pad(as_bits(x), window, padded, 0))
        return _product(as_floats(_patches(bits, window, stride)), kernel)
    # With as few filters as DenseNet's, products are cheaper to shift than the input.
    products = _product(x, kernel.transpose(2, 0, 1, 3).reshape(channels, -1))
    shifts = _shifts(_pad(products, window, padded, 0), window, stride)
    taps = [shift[..., i * filters : (i + 1) * filters] for i, shift in enumerate(shifts)]
    return functools.reduce(operator.add, taps)


def _patches(x: Array, window: tuple[int, ...], stride: int) -> Array:
    """Each row of a window is copied as one run, because XLA does not vectorise short ones."""
    n, height, width, channels = x.shape
    rows = np.arange(0, height - window[0] + 1, stride)[:, None] + np.arange(window[0])
    runs = jax.lax.gather(
        pin(x.reshape(n, height, -1)),
        np.arange(0, width - window[1] + 1, stride)[:, None] * channels,
        jax.lax.GatherDimensionNumbers((0, 1, 3), collapsed_slice_dims=(), start_index_map=(2,)),
        (n, height, window[1] * channels),
        mode="promise_in_bounds",
    )
    return runs.at[:, rows].get(mode="promise_in_bounds").swapaxes(2, 3)


def _product(patches: Float[Array, "image h w ..."], kernel: Float[Array, "... filter"]) -> Maps:
    matrix = factor(kernel.reshape(-1, kernel.shape[-1]), kernel.dtype)
    rows = pin(pin(factor(patches, kernel.dtype)).reshape(-1, len(matrix)))
    flat = pin(jnp.matmul(rows, matrix, preferred_element_type=jnp.float32))
    return pin(flat.reshape(*patches.shape[:3], -1))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _on_cpu(x: Maps, kernel: Kernel, stride: int) -> Maps:
    is_depthwise = kernel.shape[2] == 1
    if not is_depthwise and min(x.shape[1:3]) > _SMALL_MAP:
        return _by_xla(x, kernel, stride)
    shifts, taps = _shifts(x, kernel.shape[:2], stride), kernel.reshape(-1, kernel.shape[3])
    if is_depthwise:
        return functools.reduce(operator.add, map(operator.mul, shifts, taps))
    patches = jnp.concatenate(shifts, axis=-1)
    return (patches.reshape(-1, len(taps)) @ taps).reshape(*patches.shape[:3], -1)


def _backward(stride: int, saved: tuple[Maps, Kernel], slopes: Maps) -> tuple[Maps, Kernel]:
    x, kernel = saved
    window, flipped = kernel.shape[:2], kernel[::-1, ::-1]
    shifts = _shifts(x, window, stride)
    if kernel.shape[2] > 1:
        patches = jnp.concatenate(shifts, axis=-1)
        # XLA copies the left side to transpose it, so that is the smaller.
        of_kernel = jnp.tensordot(slopes, patches, [(0, 1, 2)] * 2).T
        flipped = flipped.mT
    else:
        of_kernel = jnp.stack([(shift * slopes).sum((0, 1, 2)) for shift in shifts])
    gaps = [
        (side - 1, length - (count - 1) * stride - 1, stride - 1)
        for side, length, count in zip(window, x.shape[1:3], slopes.shape[1:3], strict=True)
    ]
    spread = jax.lax.pad(slopes, 0.0, [(0, 0, 0), *gaps, (0, 0, 0)])
    return _on_cpu(spread, flipped, 1), of_kernel.reshape(kernel.shape)


_on_cpu.defvjp(lambda x, kernel, stride: (_on_cpu(x, kernel, stride), (x, kernel)), _backward)


def _pad(x: Maps, window: tuple[int, ...], padded: bool, fill: float) -> Maps:
    margins = [(side // 2 * padded,) * 2 for side in window]
    return jnp.pad(x, [(0, 0), *margins, (0, 0)], constant_values=fill)


def _shifts(x: Maps, window: tuple[int, ...], stride: int) -> list[Maps]:
    """For each place in the window, what lies there at every position."""
    n, height, width, channels = x.shape
    rows, columns = height - window[0] + 1, width - window[1] + 1
    return [
        jax.lax.slice(x, (0, i, j, 0), (n, i + rows, j + columns, channels), (1, stride, stride, 1))
        for i, j in itertools.product(*map(range, window))
    ]
