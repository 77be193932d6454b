"""An engine runs a family over a block of images. On a CPU, each gives the same bits."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

from bt_jax.texture.families import MODULES
from bt_jax.texture.pixels import Settings

Images = UInt8[np.ndarray, "n h w"]
Features = Float[np.ndarray, "n feature"]
Engine = Callable[[Images, str, Settings], Features]


def in_numpy(images: Images, family: str, settings: Settings) -> Features:
    """Slower for each image than `compiled`, but it starts at once."""
    return finish(MODULES[family].count(images, settings), images, family, settings)


def finish(counts: Any, images: Images, family: str, settings: Settings) -> Features:
    """Counts are exact, and all that rounds is done here, in one way, whoever counted."""
    # NumPy sums in the order of memory.
    counts = (
        tuple(map(np.ascontiguousarray, counts))
        if isinstance(counts, tuple)
        else np.ascontiguousarray(counts)
    )
    with np.errstate(divide="ignore", invalid="ignore"):  # Flat images get their own values.
        return MODULES[family].features(counts, images.shape[1:], settings)
