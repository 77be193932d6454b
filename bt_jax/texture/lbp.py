"""Local binary patterns (paper B, Eq. 5): 8 neighbours at radius 1, in 59 bins."""

from functools import cache
from itertools import product

import numpy as np
from jaxtyping import Float, Int, UInt8

from bt_jax.core.arrays import Array
from bt_jax.texture.pixels import DENSE_CELL, Raster, Settings, histogram, membership

BINS = 59
_NEIGHBOURS = {  # Anticlockwise, as steps down and right.
    "e": (0, 1),
    "ne": (-1, 1),
    "n": (-1, 0),
    "nw": (-1, -1),
    "w": (0, -1),
    "sw": (1, -1),
    "s": (1, 0),
    "se": (1, 1),
}
# A diagonal neighbour lies at 0.70711 on both axes, which is where scikit-image samples it.
_FAR, _NEAR = 70711, 29289


def names(shape: tuple[int, int], settings: Settings) -> list[str]:
    compass = list(_NEIGHBOURS)
    arcs = [f"arc{length}_from_{compass[-turn]}" for length in range(1, 8) for turn in range(8)]
    patterns = ["bright_spot", *arcs, "flat_or_dark_spot", "non_uniform"]
    if not settings.dense:
        return patterns
    cells = (range(side // DENSE_CELL) for side in shape)
    return [f"cell_r{row}_c{column}_{name}" for row, column, name in product(*cells, patterns)]


def count(images: UInt8[Array, "n h w"], settings: Settings) -> Int[Array, "n cell 256"]:
    """How often each pattern occurs in the image or, if `dense`, in each small cell."""
    n, height, width = images.shape
    cell = (DENSE_CELL, DENSE_CELL) if settings.dense else (height, width)
    raster = Raster(height, width, gap=1)
    flat = raster.flatten(images.astype(np.int32))

    @cache
    def rise(down: int, right: int) -> Array:
        return raster.neighbour(flat, down, right) - raster.neighbour(flat)

    rows, columns = height // cell[0], width // cell[1]
    row, column = np.arange(height)[:, None] // cell[0], np.arange(width) // cell[1]
    cells = np.where(column < columns, row * columns + column, rows * columns)
    codes = raster.table(cells, rows * columns) * 256
    for bit, (down, right) in enumerate(_NEIGHBOURS.values()):
        above = rise(down, right)
        if down and right:
            # Bilinear interpolation up to a positive factor, in integers so that a tie is a tie.
            above = _FAR * above + _NEAR * (rise(down, 0) + rise(0, right))
        codes = (above >= 0) * np.int32(1 << bit) + codes
    return histogram(codes, rows * columns * 256).reshape(n, -1, 256)


def features(
    counts: Int[Array, "n cell 256"], shape: tuple[int, int], settings: Settings
) -> Float[Array, "n feature"]:
    """The share of each cell's pixels in each bin."""
    bins = counts.astype(np.float32) @ membership(_bin_of_pattern(), BINS)
    return (bins / bins.sum(axis=-1, keepdims=True)).reshape(len(bins), -1)


@cache
def _bin_of_pattern() -> Int[np.ndarray, " 256"]:
    """Each pattern's bin, numbered as in scikit-image's `nri_uniform`."""
    bins = np.full(256, BINS - 1, np.int32)
    bins[0], bins[255] = 0, BINS - 2
    for number, (length, turn) in enumerate(product(range(1, 8), range(8)), start=1):
        bins[sum(1 << (step - turn) % 8 for step in range(length))] = number
    return bins
