"""Work on pixels that the families share, laid out to suit both CPUs and GPUs.

The families are written for any array library, so one source runs in NumPy and under `jax.jit`.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int, Num

from bt_jax.core.arrays import Array, library

DENSE_CELL = 8  # The side of a dense descriptor's cell, in pixels.
_TALLIES = 4


@dataclass(frozen=True)
class Settings:
    levels: int
    dense: bool


@dataclass(frozen=True)
class Raster:
    """Lays an image's rows end to end, each followed by `gap` spare places.

    A neighbour is then a plain slice, and XLA vectorises the loops whatever the image's width.
    Images lie on the fastest axis, so that a GPU's neighbouring threads read adjacent bytes yet
    never count into one bin, as they would all over a black background.
    """

    height: int
    width: int
    gap: int

    @property
    def stride(self) -> int:
        return self.width + self.gap

    @property
    def size(self) -> int:
        return self.height * self.stride

    def flatten(self, images: Num[Array, "n h w"], fill: int = 0) -> Num[Array, "padded n"]:
        """Adds the gaps, and rows above and below so that any neighbour within `gap` exists."""
        margins = ((0, 0), (self.gap + 1, self.gap + 1), (0, self.gap))
        flat = library(images).pad(images, margins, constant_values=fill).reshape(len(images), -1).T
        return stored(flat)  # Transpose once, not again for each neighbour.

    def neighbour(
        self, flat: Num[Array, "padded n"], down: int = 0, right: int = 0
    ) -> Num[Array, "place n"]:
        """The value at an offset from each place, given equal padding before and after."""
        start = (len(flat) - self.size) // 2 + down * self.stride + right
        return flat[start : start + self.size]

    def table(self, values: np.ndarray | int, fill: int) -> Int[np.ndarray, "place 1"]:
        """A constant for each place: `values`, broadcast over the image, and `fill` in the gaps."""
        table = np.full((self.height, self.stride), fill, np.int32)
        table[:, : self.width] = values
        return table.reshape(-1, 1)


def stored(array: Array) -> Array:
    """Keeps a GPU from working `array` out anew in each loop that reads it."""
    if isinstance(array, np.ndarray):
        return array
    from jax import lax

    return lax.optimization_barrier(array)


def magnitude(values: Int[Array, "*pixel"]) -> Float[Array, "*pixel"]:
    """In floats, because CUDA 13.0's assembler can turn an integer's `abs(x)` into `x`."""
    return abs(values.astype(np.float32))


def histogram(
    codes: Int[Array, "place n"], bins: int, weights: Int[Array, "place n"] | None = None
) -> Int[Array, "n bin"]:
    """How often each code occurs in each image. Codes of `bins` or more are left out.

    Weights are integers, because their sums must not depend on the order of a GPU's threads.
    """
    xp, (places, n) = library(codes), codes.shape
    if isinstance(codes, np.ndarray):
        shares = [None] * n if weights is None else weights.T
        columns = zip(codes.T, shares, strict=True)
        return np.array([np.bincount(*column, bins)[:bins] for column in columns], np.int32)
    # Over a run of equal codes, each addition waits for the last unless they take turns at tallies.
    tallies = _TALLIES if _TALLIES * bins <= places else 1
    turn = xp.arange(places)[:, None] & (tallies - 1)
    slots = (codes * tallies + turn) * n + xp.arange(n)
    counts = xp.zeros(bins * tallies * n, np.int32).at[slots.ravel()]
    steps = 1 if weights is None else weights.ravel()
    return (
        counts.add(steps, mode="drop", wrap_negative_indices=False)
        .reshape(bins, tallies, n)
        .sum(axis=1)
        .T
    )


def membership(cells: Int[np.ndarray, " line"], count: int) -> Float[np.ndarray, "line cell"]:
    """The matrix that sums lines of pixels into `count` cells."""
    return (cells[:, None] == np.arange(count)).astype(np.float32)


def orientation_bin(
    down: Int[Array, "*pixel"], right: Int[Array, "*pixel"], edges: Float[np.ndarray, " edge"]
) -> Int[Array, "*pixel"]:
    """How many bin edges lie below each vector's angle, taken modulo 180°.

    `edges` are the angles under 90°, and their mirror images complete the set. Comparing slopes is
    cheaper than an arctangent, and on 8-bit images' gradients it never rounds into the wrong bin.
    """
    rise, run = magnitude(down), magnitude(right)
    passed = sum((rise > float(slope) * run).astype(np.int8) for slope in np.tan(edges))
    return (passed + (down * right < 0) * (2 * len(edges) - 2 * passed)).astype(np.int32)
