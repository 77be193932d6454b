"""The six features of Tamura, Mori and Yamawaki (paper B, Eqs. 6-11)."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt8

from bt_jax.core.arrays import Array, library
from bt_jax.texture.pixels import (
    Raster,
    Settings,
    histogram,
    magnitude,
    membership,
    orientation_bin,
    stored,
)

SCALES = 5  # Windows of 2, 4, …, 32 pixels.
DIRECTIONS = 16
EDGE_THRESHOLD = 12
LINE_DISTANCE = 4
GRID = 3  # Regularity compares GRID × GRID regions.
REGULARITY_FACTOR = 0.01  # Keeps regularity between 0 and 1.
_NO_EDGE = DIRECTIONS


class Counts(NamedTuple):
    sizes: Float[Array, "n region"]  # The sum of best sizes: whole, and so exact in any order.
    greys: Int[Array, "n region 256"]
    pairs: Int[Array, "n region direction found"]


def names(shape: tuple[int, int], settings: Settings) -> list[str]:
    return ["coarseness", "contrast", "directionality", "line_likeness", "regularity", "roughness"]


def count(images: UInt8[Array, "n h w"], settings: Settings) -> Counts:
    n, height, width = images.shape
    rows, columns = (np.arange(side) * GRID // side for side in (height, width))
    raster = Raster(height, width, gap=LINE_DISTANCE)
    regions = raster.table(rows[:, None] * GRID + columns, GRID**2)
    greys = histogram(raster.neighbour(raster.flatten(images)) + regions * 256, GRID**2 * 256)

    directions = _directions(images, raster)
    shape = (GRID**2, DIRECTIONS + 1, DIRECTIONS + 1)
    codes = (regions * shape[1] + raster.neighbour(directions)) * shape[2]
    pairs = histogram(codes + _along_edge(directions, raster), math.prod(shape)).reshape(n, *shape)

    sizes = _best_sizes(images)
    columns = np.pad(columns, (0, sizes.shape[2] - width), constant_values=GRID)
    sizes = membership(rows, GRID).T @ (sizes @ membership(columns, GRID))
    return Counts(sizes.reshape(n, -1), greys.reshape(n, -1, 256), pairs[:, :, :_NO_EDGE])


def features(counts: Counts, shape: tuple[int, int], settings: Settings) -> Float[Array, "n 6"]:
    sizes, greys, pairs = map(_with_whole, counts)
    xp = library(sizes)
    measures = xp.stack(
        [
            sizes / greys.sum(axis=-1),
            _contrast(greys),
            _directionality(pairs.sum(axis=-1)),
            _line_likeness(pairs[..., :_NO_EDGE]),
        ],
        axis=-1,
    )
    whole, regions = measures[:, 0], measures[:, 1:]
    regularity = 1 - REGULARITY_FACTOR * regions.std(axis=1).sum(axis=-1)
    return xp.column_stack([whole, regularity, whole[:, 0] + whole[:, 1]])


def _with_whole(regions: Array) -> Array:
    """Puts the whole image's counts before those of its regions."""
    regions = regions.astype(np.float32)
    return library(regions).concatenate([regions.sum(axis=1, keepdims=True), regions], axis=1)


def _best_sizes(images: UInt8[Array, "n h w"]) -> Float[Array, "n h wider"]:
    """The window size at which the means on either side of each pixel differ most."""
    xp, (n, height, width) = library(images), images.shape
    margin = 2**SCALES
    stride = width + 2 * margin
    rows = np.clip(np.arange(-margin, height + margin + 1), 0, height - 1)  # Faster than `pad`.
    padded = xp.pad(images[:, rows], ((0, 0), (0, 0), (margin, margin)), mode="edge")
    sums = stored(padded.reshape(n, -1)).astype(np.float32)  # All stay whole, and under 2²⁴.
    best = xp.zeros((n, height * stride), np.float32)
    for scale in range(1, SCALES + 1):
        size, half = 2**scale, 2 ** (scale - 1)
        # Each place gets the sum of the window whose top left corner it is.
        sums = sums[:, : -half * stride] + sums[:, half * stride :]
        sums = stored(sums[:, :-half] + sums[:, half:])
        left, right, above, below = (
            sums[:, (margin + top) * stride + margin + side :][:, : height * stride]
            for top, side in ((-half, -size), (-half, 0), (-size, -half), (0, -half))
        )
        difference = xp.maximum(abs(right - left), abs(below - above))
        # In whole numbers, with the scale in the last bits, a tie goes to the larger window.
        best = xp.maximum(best, difference * (4 ** (SCALES - scale) * 8) + scale)
    return (1 << (best.astype(np.int32) & 7)).astype(np.float32).reshape(n, height, stride)


def _directions(images: UInt8[Array, "n h w"], raster: Raster) -> UInt8[Array, "padded n"]:
    """The direction bin of each edge pixel's gradient, by Prewitt's operator."""
    # Taking the raster's padding as part of the image leaves the result padded too.
    xp, extra = library(images), raster.gap + 1
    tall = Raster(raster.height + 2 * extra, raster.width, raster.gap)
    flat = tall.flatten(xp.pad(images.astype(np.int32), ((0, 0), (extra, extra), (0, 0))))
    at = partial(tall.neighbour, flat)
    down = at(1, -1) + at(1, 0) + at(1, 1) - at(-1, -1) - at(-1, 0) - at(-1, 1)
    right = at(-1, 1) + at(0, 1) + at(1, 1) - at(-1, -1) - at(0, -1) - at(1, -1)
    edges = (np.arange(DIRECTIONS // 2) + 0.5) * np.pi / DIRECTIONS
    bins = orientation_bin(down, right, edges) & (DIRECTIONS - 1)
    inside = np.pad(np.ones((raster.height - 2, raster.width - 2)), ((extra + 1,) * 2, (1, 1)))
    is_steep = magnitude(down) + magnitude(right) >= 2 * EDGE_THRESHOLD
    is_edge = is_steep * tall.table(inside, 0)
    return (_NO_EDGE + is_edge * (bins - _NO_EDGE)).astype(np.uint8)


def _along_edge(directions: UInt8[Array, "padded n"], raster: Raster) -> UInt8[Array, "place n"]:
    """The direction found `LINE_DISTANCE` pixels along each edge, across its gradient."""
    here, found = raster.neighbour(directions), 0
    for direction, angle in enumerate(np.arange(DIRECTIONS) * np.pi / DIRECTIONS):
        down, right = round(LINE_DISTANCE * np.cos(angle)), round(-LINE_DISTANCE * np.sin(angle))
        found |= (here == direction) * raster.neighbour(directions, down, right)
    return found


def _shares(counts: Float[Array, "*part bin"]) -> Float[Array, "*part bin"]:
    return counts / library(counts).maximum(counts.sum(axis=-1, keepdims=True), 1)


def _contrast(greys: Float[Array, "*part 256"]) -> Float[Array, "*part"]:
    """σ over the fourth root of the kurtosis, which is σ² over that of the fourth moment."""
    xp, shares, grey = library(greys), _shares(greys), np.arange(256, dtype=np.float32)
    squares = (grey - xp.sum(shares * grey, axis=-1, keepdims=True)) ** 2
    variance, fourth = xp.sum(shares * squares, axis=-1), xp.sum(shares * squares**2, axis=-1)
    return xp.where(fourth > 0, variance / xp.sqrt(xp.sqrt(fourth)), 0)


def _directionality(counts: Float[Array, "*part direction"]) -> Float[Array, "*part"]:
    """1 less the spread of the direction histogram about its one or two peaks."""
    xp, step = library(counts), np.arange(DIRECTIONS)
    # Turn the histogram so that its highest peak comes first.
    order = (counts.argmax(axis=-1, keepdims=True) + step) % DIRECTIONS
    counts = xp.take_along_axis(counts, order, axis=-1)
    # For each candidate for the second peak, the bins on the way there and on the way back.
    there = xp.where(step <= step[:, None], counts[..., None, :], np.inf)
    back = xp.where(step >= step[:, None], counts[..., None, :], np.inf)
    valley = xp.maximum(there.min(axis=-1), back.min(axis=-1))
    stands_out = (2 * valley < counts) & (5 * counts > counts[..., :1])
    second = xp.where(stands_out, counts, 0).argmax(axis=-1, keepdims=True)
    first_valley, last_valley = (
        xp.where(side, counts, np.inf).argmin(axis=-1, keepdims=True)
        for side in (step <= second, step >= second)
    )
    peak = xp.where((first_valley < step) & (step <= last_valley), second, 0)
    distance = (step - peak) % DIRECTIONS
    distance = xp.minimum(distance, DIRECTIONS - distance) / (DIRECTIONS / 2)
    peaks = 1 + (second[..., 0] > 0)
    spread = peaks * xp.sum(_shares(counts) * distance**2, axis=-1)
    return xp.where(counts[..., 0] > 0, 1 - spread, 0)


def _line_likeness(pairs: Float[Array, "*part direction direction"]) -> Float[Array, "*part"]:
    step = np.arange(DIRECTIONS)
    agreement = np.cos((step - step[:, None]) * 2 * np.pi / DIRECTIONS).astype(np.float32)
    return (_shares(pairs.reshape(*pairs.shape[:-2], -1)) * agreement.ravel()).sum(axis=-1)
