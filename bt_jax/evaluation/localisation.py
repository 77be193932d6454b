"""Scores for heat maps: do they point at the lesion, and does the model rely on what they mark?"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float, UInt8
from scipy import ndimage


def pointing_game(
    maps: Float[np.ndarray, "image h w"], masks: Bool[np.ndarray, "image h w"]
) -> Bool[np.ndarray, " image"]:
    """Whether each map peaks inside its mask. An empty map misses."""
    maps, masks = maps.reshape(len(maps), -1), masks.reshape(len(masks), -1)
    return masks[np.arange(len(maps)), maps.argmax(1)] & maps.any(1)


def deletion_curve(
    confidence: Callable[[np.ndarray], np.ndarray],
    images: UInt8[np.ndarray, "image h w"],
    maps: Float[np.ndarray, "image h w"],
    shares: tuple[float, ...],
) -> Float[np.ndarray, " share"]:
    """The mean confidence once each share of the hottest pixels is blurred away.

    Blurring, because a black hole would itself look like a lesion. Lower is more faithful.
    """
    blurred = ndimage.gaussian_filter(images, (0, images.shape[1] / 16, images.shape[2] / 16))
    ranks = np.argsort(-maps.reshape(len(maps), -1), kind="stable").argsort().reshape(maps.shape)
    erased = (np.where(ranks < share * ranks[0].size, blurred, images) for share in shares)
    return np.array([confidence(one).mean() for one in erased])
