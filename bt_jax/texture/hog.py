"""Histograms of oriented gradients (paper B, Eqs. 1-4), as scikit-image's `hog` gives them."""

from functools import partial
from itertools import product

import numpy as np
from jaxtyping import Float, Int, UInt8

from bt_jax.core.arrays import Array, library
from bt_jax.texture.pixels import (
    DENSE_CELL,
    Raster,
    Settings,
    histogram,
    membership,
    orientation_bin,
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


def count(
    images: UInt8[Array, "n h w"], settings: Settings
) -> Int[Array, "n strip orientation column"]:
    """Gradient magnitudes by orientation, summed down each column of each row of cells."""
    n, height, width = images.shape
    (strip_height, _), (strips, _) = _cell_and_grid((height, width), settings)
    raster = Raster(height, width, gap=0)
    at = partial(raster.neighbour, raster.flatten(images.astype(np.int32)))
    row, column = np.ogrid[:height, :width]
    down = (at(1, 0) - at(-1, 0)) * raster.table((row > 0) & (row < height - 1), 0)
    right = (at(0, 1) - at(0, -1)) * raster.table((column > 0) & (column < width - 1), 0)
    edges = np.arange(1, ORIENTATIONS / 2) * np.pi / ORIENTATIONS
    first_slots = raster.table(row // strip_height * ORIENTATIONS * width + column, 0)
    slots = orientation_bin(down, right, edges) * width + first_slots
    magnitudes = library(images).sqrt((down * down + right * right).astype(np.float32))
    votes = (magnitudes * _unit(strip_height) + 0.5).astype(np.int32)
    sums = histogram(slots, strips * ORIENTATIONS * width, votes)
    return sums.reshape(n, strips, ORIENTATIONS, width)


def features(
    strips: Int[Array, "n strip orientation column"], shape: tuple[int, int], settings: Settings
) -> Float[Array, "n feature"]:
    """One block of 3 × 3 cells or, if `dense`, overlapping blocks of 2 × 2 small cells."""
    xp, n = library(strips), len(strips)
    cell, grid = _cell_and_grid(shape, settings)
    in_cell = membership(np.arange(shape[1]) // cell[1], grid[1])
    cells = (strips.astype(np.float32) @ in_cell).mT / (_unit(cell[0]) * cell[0] * cell[1])
    if settings.dense:
        corners = cells[:, :-1, :-1], cells[:, :-1, 1:], cells[:, 1:, :-1], cells[:, 1:, 1:]
        blocks = xp.concatenate(corners, axis=-1)
    else:
        blocks = cells.reshape(n, -1)
    return _unit_length(xp.minimum(_unit_length(blocks), _CLIP)).reshape(n, -1)


def _cell_and_grid(
    shape: tuple[int, int], settings: Settings
) -> tuple[tuple[int, int], tuple[int, int]]:
    height, width = shape
    if settings.dense:
        return (DENSE_CELL, DENSE_CELL), (height // DENSE_CELL, width // DENSE_CELL)
    return (height // 3, width // 3), (3, 3)


def _unit(strip_height: int) -> float:
    """Votes are in fixed point, as fine as 32 bits allow, so that their order cannot matter.

    A power of two scales them exactly, whether or not the product is fused with the rounding.
    """
    return 2.0 ** (31 - (_LARGEST_MAGNITUDE * strip_height).bit_length())


def _unit_length(blocks: Float[Array, "*block value"]) -> Float[Array, "*block value"]:
    return blocks / library(blocks).sqrt((blocks**2).sum(axis=-1, keepdims=True) + _EPSILON**2)
