"""Lays one thumbnail over another: in the same frame, and in the same greys."""

import numpy as np
from jaxtyping import Float

from bt_jax.core.views import Thumbnails
from bt_jax.data.signatures import BATCH, SIZE, blur, centred, unit


def cropped_to_head(thumbnails: Thumbnails) -> Thumbnails:
    """Stretches each head's bounding box over the thumbnail, which undoes cropping and padding."""
    cropped = np.empty(thumbnails.shape, np.uint8)
    for start in range(0, len(thumbnails), BATCH):
        batch = thumbnails[start : start + BATCH]
        ranked = _ranked(batch)[:, :, None].astype(np.float32)
        dark, bright = ranked[:, SIZE**2 // 20], ranked[:, -(SIZE**2 // 20)]
        down, across = (
            _stretch((batch.max(axis=axis) - dark) / np.maximum(bright - dark, 1))
            for axis in (2, 1)
        )
        cropped[start : start + BATCH] = np.rint(down @ batch @ across.swapaxes(1, 2))
    return cropped


def correlation_in_any_tone(
    first: Thumbnails, second: Thumbnails, sigma: float
) -> Float[np.ndarray, " pair"]:
    """Each pair's highest correlation after a blur: as it is, or with one in the other's greys."""
    a, b, a_like_b, b_like_a = (
        unit(blur(centred(images), sigma))
        for images in (first, second, _in_tones_of(first, second), _in_tones_of(second, first))
    )
    versions = ((a, b), (a_like_b, b), (a, b_like_a))
    return np.max([np.einsum("nij,nij->n", *version) for version in versions], axis=0)


def _stretch(profile: Float[np.ndarray, "image 64"]) -> Float[np.ndarray, "image 64 64"]:
    """Matrices that interpolate the span in which a profile from 0 to 1 is bright."""
    # A soft threshold places the edges to a fraction of a pixel.
    inside = np.clip((profile - 0.15) / 0.3, 0, 1)
    before, after = (
        (1 - np.maximum.accumulate(side, axis=1)).sum(axis=1, keepdims=True)
        for side in (inside, inside[:, ::-1])
    )
    pixels = np.arange(SIZE, dtype=np.float32)
    sources = before + (pixels + 0.5) * (SIZE - before - after) / SIZE - 0.5
    return np.maximum(0, 1 - np.abs(sources.clip(0, SIZE - 1)[:, :, None] - pixels))


def _in_tones_of(images: Thumbnails, models: Thumbnails) -> Thumbnails:
    """Histogram matching, which undoes brightening and gamma, and repeats any clipping."""
    n = len(images)
    greys = images.reshape(n, -1) + 256 * np.arange(n)[:, None]
    counts = np.bincount(greys.ravel(), minlength=256 * n)
    middle_ranks = np.cumsum(counts) - counts // 2 - 1
    return _ranked(models).ravel()[middle_ranks][greys].reshape(images.shape)


def _ranked(images: Thumbnails) -> np.ndarray:
    return np.sort(images.reshape(len(images), -1), axis=1, kind="stable")  # A radix sort.
