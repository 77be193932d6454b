"""Signatures of thumbnails, and their similarity under all eight flips and quarter turns."""

from functools import cache
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy import fft, ndimage

from bt_jax.core.arrays import library
from bt_jax.core.views import THUMBNAIL, Thumbnails

SIZE = THUMBNAIL.size
N_TURNS = 8
_FREQUENCIES = 32  # Finer detail than this is mostly what resizing and recompression change.
_CONTRAST_FLOOR = 0.1  # Of the image's standard deviation. It keeps noise in flat areas small.
BATCH = 64  # Images whose floats fit in the cache.

_IDENTITY = np.eye(SIZE, dtype=np.float32)
_COSINES = fft.dct(_IDENTITY, axis=0, norm="ortho")[:_FREQUENCIES]

Signatures = Float[np.ndarray, "image 2 2 16 16"]


def sign(thumbnails: Thumbnails) -> Signatures:
    """Unit vectors of each picture's detail, or zeros for a flat picture.

    Contrast is evened out locally. So the skull, which all heads have, counts for no more than
    what is inside it, and a change of brightness or gamma counts for little. The cosine
    coefficients are sorted by whether their row and column are even or odd.
    """
    half = _FREQUENCIES // 2
    signatures = np.empty((len(thumbnails), 2, 2, half, half), np.float32)
    for start in range(0, len(thumbnails), BATCH):
        pixels = unit(centred(thumbnails[start : start + BATCH])) * SIZE
        detail = pixels - blur(pixels, 2)
        detail /= np.sqrt(blur(detail**2, 3) + _CONTRAST_FLOOR**2)
        by_parity = unit(_both_axes(_COSINES, detail)).reshape(-1, half, 2, half, 2)
        signatures[start : start + BATCH] = by_parity.transpose(0, 2, 4, 1, 3)
    return signatures


def similarity(first: Signatures, second: Signatures) -> Float[np.ndarray, "first second"]:
    """The cosine of every pair, in whichever flip or quarter turn makes it highest.

    A flip only changes the sign of the odd coefficients, and a transposition that of a block's
    antisymmetric part, so all eight cost one and a half products. It also runs under `jax.jit`.
    """
    xp, mine, theirs = library(first), _parts(first), _parts(second)
    even, even_twist, odd, odd_twist, across, down = (
        a @ b.T for a, b in zip(mine, theirs, strict=True)
    )

    def best_flip(even: np.ndarray, odd: np.ndarray, across: np.ndarray, down: np.ndarray) -> Any:
        return even + xp.maximum(abs(across + down) + odd, abs(across - down) - odd)

    crossed = mine[-1] @ theirs[-2].T, mine[-2] @ theirs[-1].T
    return xp.maximum(
        best_flip(even + even_twist, odd + odd_twist, across, down),
        best_flip(even - even_twist, odd - odd_twist, *crossed),
    )


def best_turns(first: Signatures, second: Signatures) -> Int[np.ndarray, " pair"]:
    """For each pair, the argument of `turn` that lays the second picture over the first."""
    flips = np.array([[1, 1], [1, -1]], np.float32)
    products = [np.einsum("pijkl,pijkl->pij", first, s) for s in (second, _transposed(second))]
    return (flips @ np.stack(products, axis=1) @ flips).reshape(-1, N_TURNS).argmax(axis=1)


def turn(images: np.ndarray, which: int) -> np.ndarray:
    """One of the eight flips and quarter turns of the last two axes. Number 0 changes nothing."""
    images = images.swapaxes(-1, -2) if which & 4 else images
    return images[..., :: -1 if which & 2 else 1, :: -1 if which & 1 else 1]


def blur(images: np.ndarray, sigma: float) -> np.ndarray:
    return _both_axes(_gaussian(sigma), images) if sigma else images


def centred(images: np.ndarray) -> np.ndarray:
    pixels = images.astype(np.float32)
    pixels -= pixels.mean(axis=(1, 2), keepdims=True)
    return pixels


def unit(images: np.ndarray) -> np.ndarray:
    length = np.sqrt(np.einsum("nij,nij->n", images, images))
    return images / np.maximum(length, 1e-6)[:, None, None]


@cache
def _gaussian(sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter1d(_IDENTITY, sigma, axis=0)


def _both_axes(matrix: np.ndarray, images: np.ndarray) -> np.ndarray:
    return matrix @ (images.reshape(-1, SIZE) @ matrix.T).reshape(len(images), SIZE, -1)


def _transposed(signatures: Signatures) -> Signatures:
    return signatures.transpose(0, 2, 1, 4, 3)


def _parts(signatures: Signatures) -> list[Float[np.ndarray, "image coefficient"]]:
    """The even and odd blocks' symmetric and antisymmetric parts, then the two mixed blocks."""
    parts, side = [], _FREQUENCIES // 2
    for parity in range(2):
        block = signatures[:, parity, parity]
        for sign, first_diagonal in ((1, 0), (-1, 1)):
            i, j = np.triu_indices(side, first_diagonal)
            weights = np.where(i == j, 0.5, 0.5**0.5).astype(np.float32)
            parts.append((block[:, i, j] + sign * block[:, j, i]) * weights)
    mixed = signatures[:, 0, 1], signatures[:, 1, 0].mT
    return parts + [block.reshape(len(block), side**2) for block in mixed]
