"""The six features of Tamura, Mori and Yamawaki (paper B, Eqs. 6-11)."""

import math
from functools import partial

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from bt_jax.texture.pixels import (
    HIGHEST,
    Raster,
    Settings,
    histogram,
    membership,
    orientation_bin,
    scan_pixels,
)

SCALES = 5  # Windows of 2, 4, …, 32 pixels.
DIRECTIONS = 16
EDGE_THRESHOLD = 12
LINE_DISTANCE = 4
GRID = 3  # Regularity compares GRID × GRID regions.
REGULARITY_FACTOR = 0.01  # Keeps regularity between 0 and 1.
_NO_EDGE = DIRECTIONS


def names(shape: tuple[int, int], settings: Settings) -> list[str]:
    return ["coarseness", "contrast", "directionality", "line_likeness", "regularity", "roughness"]


def features(images: UInt8[Array, "n h w"], settings: Settings) -> Float[Array, "n 6"]:
    sizes, greys, pairs = map(_with_whole, scan_pixels(_region_counts, images))
    measures = jnp.stack(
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
    return jnp.column_stack([whole, regularity, whole[:, 0] + whole[:, 1]])


def _with_whole(regions: Array) -> Array:
    """Puts the whole image's counts before those of its regions."""
    regions = regions.astype(jnp.float32)
    return jnp.concatenate([regions.sum(axis=1, keepdims=True), regions], axis=1)


def _region_counts(
    images: UInt8[Array, "n h w"],
) -> tuple[
    Float[Array, "n region"], Int[Array, "n region 256"], Int[Array, "n region direction found"]
]:
    """For each region: the sum of best sizes, the greys, and the pairs of directions."""
    n, height, width = images.shape
    rows, columns = (np.arange(side) * GRID // side for side in (height, width))
    raster = Raster(height, width, gap=LINE_DISTANCE)
    regions = raster.table(rows[:, None] * GRID + columns, GRID**2)
    flat = raster.flatten(images)
    greys = histogram(raster.neighbour(flat) + regions * 256, GRID**2 * 256)

    directions = _directions(images, raster)
    shape = (GRID**2, DIRECTIONS, DIRECTIONS + 1)
    here = raster.neighbour(directions)
    codes = (regions * DIRECTIONS + here) * shape[2] + _along_edge(directions, raster)
    bins = math.prod(shape)
    pairs = histogram(jnp.where(here == _NO_EDGE, bins, codes), bins)

    sizes = _best_sizes(images)
    columns = np.pad(columns, (0, sizes.shape[2] - width), constant_values=GRID)
    sizes = jnp.matmul(sizes, membership(columns, GRID), precision=HIGHEST)
    sizes = jnp.einsum("nhc,hr->nrc", sizes, membership(rows, GRID), precision=HIGHEST)
    return sizes.reshape(n, -1), greys.reshape(n, -1, 256), pairs.reshape(n, *shape)


def _best_sizes(images: UInt8[Array, "n h w"]) -> Float[Array, "n h wider"]:
    """The window size at which the means on either side of each pixel differ most."""
    n, height, width = images.shape
    margin = 2**SCALES
    stride = width + 2 * margin
    rows = np.clip(np.arange(-margin, height + margin + 1), 0, height - 1)  # Faster than `pad`.
    padded = jnp.pad(images[:, rows], ((0, 0), (0, 0), (margin, margin)), mode="edge")
    sums = padded.reshape(n, -1).astype(jnp.int32)
    best = jnp.zeros((n, height * stride), jnp.int32)
    for scale in range(1, SCALES + 1):
        size, half = 2**scale, 2 ** (scale - 1)
        # Each place gets the sum of the window whose top left corner it is.
        sums = sums[:, : -half * stride] + sums[:, half * stride :]
        sums = sums[:, :-half] + sums[:, half:]
        left, right, above, below = (
            sums[:, (margin + top) * stride + margin + side :][:, : height * stride]
            for top, side in ((-half, -size), (-half, 0), (-size, -half), (0, -half))
        )
        difference = jnp.maximum(jnp.abs(right - left), jnp.abs(below - above))
        # In whole numbers, with the scale in the last bits, a tie goes to the larger window.
        best = jnp.maximum(best, difference * (4 ** (SCALES - scale) * 8) + scale)
    return (1 << (best & 7)).astype(jnp.float32).reshape(n, height, stride)


def _directions(images: UInt8[Array, "n h w"], raster: Raster) -> UInt8[Array, "padded n"]:
    """The direction bin of each edge pixel's gradient, by Prewitt's operator."""
    # Taking the raster's padding as part of the image leaves the result padded too.
    extra = raster.gap + 1
    tall = Raster(raster.height + 2 * extra, raster.width, raster.gap)
    flat = tall.flatten(jnp.pad(images, ((0, 0), (extra, extra), (0, 0))))
    at = partial(tall.neighbour, flat)
    down = at(1, -1) + at(1, 0) + at(1, 1) - at(-1, -1) - at(-1, 0) - at(-1, 1)
    right = at(-1, 1) + at(0, 1) + at(1, 1) - at(-1, -1) - at(0, -1) - at(1, -1)
    edges = (np.arange(DIRECTIONS // 2) + 0.5) * np.pi / DIRECTIONS
    bins = orientation_bin(down, right, edges) & (DIRECTIONS - 1)
    inside = np.pad(np.ones((raster.height - 2, raster.width - 2)), ((extra + 1,) * 2, (1, 1)))
    is_edge = (jnp.abs(down) + jnp.abs(right)) * tall.table(inside, 0) >= 2 * EDGE_THRESHOLD
    return jnp.where(is_edge, bins, _NO_EDGE).astype(jnp.uint8)


def _along_edge(directions: UInt8[Array, "padded n"], raster: Raster) -> Int[Array, "place n"]:
    """The direction found `LINE_DISTANCE` pixels along each edge, across its gradient."""
    found = here = raster.neighbour(directions)
    for direction, angle in enumerate(np.arange(DIRECTIONS) * np.pi / DIRECTIONS):
        down, right = round(LINE_DISTANCE * np.cos(angle)), round(-LINE_DISTANCE * np.sin(angle))
        found = jnp.where(here == direction, raster.neighbour(directions, down, right), found)
    return found


def _shares(counts: Float[Array, "*part bin"]) -> Float[Array, "*part bin"]:
    return counts / jnp.maximum(counts.sum(axis=-1, keepdims=True), 1)


def _contrast(greys: Float[Array, "*part 256"]) -> Float[Array, "*part"]:
    """σ over the fourth root of the kurtosis, which is σ² over that of the fourth moment."""
    shares, grey = _shares(greys), np.arange(256, dtype=np.float32)
    squares = (grey - jnp.sum(shares * grey, axis=-1, keepdims=True)) ** 2
    variance, fourth = jnp.sum(shares * squares, axis=-1), jnp.sum(shares * squares**2, axis=-1)
    return jnp.where(fourth > 0, variance / jnp.sqrt(jnp.sqrt(fourth)), 0)


def _directionality(counts: Float[Array, "*part direction"]) -> Float[Array, "*part"]:
    """1 less the spread of the direction histogram about its one or two peaks."""
    step = np.arange(DIRECTIONS)
    # Turn the histogram so that its highest peak comes first.
    order = (counts.argmax(axis=-1, keepdims=True) + step) % DIRECTIONS
    counts = jnp.take_along_axis(counts, order, axis=-1)
    # For each candidate for the second peak, the bins on the way there and on the way back.
    there = jnp.where(step <= step[:, None], counts[..., None, :], jnp.inf)
    back = jnp.where(step >= step[:, None], counts[..., None, :], jnp.inf)
    valley = jnp.maximum(there.min(axis=-1), back.min(axis=-1))
    stands_out = (2 * valley < counts) & (5 * counts > counts[..., :1])
    second = jnp.where(stands_out, counts, 0).argmax(axis=-1, keepdims=True)
    first_valley, last_valley = (
        jnp.where(side, counts, jnp.inf).argmin(axis=-1, keepdims=True)
        for side in (step <= second, step >= second)
    )
    distance = jnp.abs(step - jnp.where((first_valley < step) & (step <= last_valley), second, 0))
    distance = jnp.minimum(distance, DIRECTIONS - distance) / (DIRECTIONS / 2)
    peaks = 1 + (second[..., 0] > 0)
    spread = peaks * jnp.sum(_shares(counts) * distance**2, axis=-1)
    return jnp.where(counts[..., 0] > 0, 1 - spread, 0)


def _line_likeness(pairs: Float[Array, "*part direction direction"]) -> Float[Array, "*part"]:
    step = np.arange(DIRECTIONS)
    agreement = np.cos((step - step[:, None]) * 2 * np.pi / DIRECTIONS).astype(np.float32)
    return jnp.sum(_shares(pairs.reshape(*pairs.shape[:-2], -1)) * agreement.ravel(), axis=-1)
