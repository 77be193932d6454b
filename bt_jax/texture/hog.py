"""Histograms of oriented gradients (paper B, Eqs. 1-4), as scikit-image's `hog` gives them."""

from itertools import product

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from bt_jax.texture.pixels import (
    DENSE_CELL,
    HIGHEST,
    Raster,
    Settings,
    histogram,
    membership,
    orientation_bin,
    scan_pixels,
)

ORIENTATIONS = 9
_LARGEST_MAGNITUDE = 361
_CLIP = 0.2
_EPSILON = 1e-5


def names(shape: tuple[int, int], settings: Settings) -> list[str]:
    degrees = range(0, 180, 180 // ORIENTATIONS)
    if not settings.dense:
        cells = product(("top", "middle", "bottom"), ("left", "centre", "right"), degrees)
        return [f"{row}_{column}_{angle}deg" for row, column, angle in cells]
    blocks = (range(side // DENSE_CELL - 1) for side in shape)
    return [
        f"block_r{top}_c{left}_cell_r{top + row}_c{left + column}_{angle}deg"
        for top, left, row, column, angle in product(*blocks, range(2), range(2), degrees)
    ]


def features(images: UInt8[Array, "n h w"], settings: Settings) -> Float[Array, "n feature"]:
    """One block of 3 × 3 cells or, if `dense`, overlapping blocks of 2 × 2 small cells."""
    n, height, width = images.shape
    cell = (DENSE_CELL, DENSE_CELL) if settings.dense else (height // 3, width // 3)
    grid = (height // DENSE_CELL, width // DENSE_CELL) if settings.dense else (3, 3)
    strips = scan_pixels(lambda batch: _strip_votes(batch, cell[0], grid[0]), images)
    in_cell = membership(np.arange(strips.shape[-1]) // cell[1], grid[1])
    cells = jnp.matmul(strips, in_cell, precision=HIGHEST).mT / (cell[0] * cell[1])
    if settings.dense:
        corners = cells[:, :-1, :-1], cells[:, :-1, 1:], cells[:, 1:, :-1], cells[:, 1:, 1:]
        blocks = jnp.concatenate(corners, axis=-1)
    else:
        blocks = cells.reshape(n, -1)
    return _unit_length(jnp.minimum(_unit_length(blocks), _CLIP)).reshape(n, -1)


def _strip_votes(
    images: UInt8[Array, "n h w"], strip_height: int, strips: int
) -> Float[Array, "n strip orientation column"]:
    """Gradient magnitudes by orientation, summed down each column of each row of cells."""
    n, height, width = images.shape
    raster = Raster(height, width, gap=0)
    flat = raster.flatten(images)
    row, column = np.ogrid[:height, :width]
    down = raster.neighbour(flat, 1, 0) - raster.neighbour(flat, -1, 0)
    right = raster.neighbour(flat, 0, 1) - raster.neighbour(flat, 0, -1)
    down *= raster.table((row > 0) & (row < height - 1), 0)
    right *= raster.table((column > 0) & (column < width - 1), 0)
    edges = np.arange(1, ORIENTATIONS / 2) * np.pi / ORIENTATIONS
    first_slots = raster.table(row // strip_height * ORIENTATIONS * width + column, 0)
    slots = orientation_bin(down, right, edges) * width + first_slots
    # Fixed point, as fine as 32 bits allow, gives the same sums on every run of a GPU.
    unit = float(2**31 // (_LARGEST_MAGNITUDE * strip_height))
    votes = (jnp.sqrt(down * down + right * right) * unit + 0.5).astype(jnp.int32)
    sums = histogram(slots, strips * ORIENTATIONS * width, votes)
    return sums.reshape(n, strips, ORIENTATIONS, width) / unit


def _unit_length(blocks: Float[Array, "*block value"]) -> Float[Array, "*block value"]:
    return blocks / jnp.sqrt(jnp.sum(blocks**2, axis=-1, keepdims=True) + _EPSILON**2)
