"""Runs the families over any number of images, in batches of one shape."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from jaxtyping import Float, UInt8

from bt_jax.core.errors import UserError
from bt_jax.core.progress import progress
from bt_jax.texture.families import FAMILIES, LEVELS, describe, feature_names
from bt_jax.texture.pixels import Settings

_CPU_BATCH_PIXELS = 2**17  # More is a little faster for many images, and much slower for one.
_ACCELERATOR_BATCH_PIXELS = 2**24
_ACCELERATOR_THREADS = 4  # Enough for copies to overlap with the work.


def extract(
    images: UInt8[np.ndarray, "n h w"],
    *,
    families: Sequence[str] = FAMILIES,
    levels: int = LEVELS,
    dense: bool = False,
) -> Float[np.ndarray, "n feature"]:
    """Texture features of 8-bit grey images, in the columns that `feature_names` lists.

    `levels` is the number of greys in the GLCM. `dense` gives local descriptors by the thousand.
    """
    images = np.asarray(images)
    if images.ndim != 3 or images.dtype != np.uint8:
        raise UserError(
            f"Texture features need uint8 images of shape [n, height, width], not {images.dtype} "
            f"{list(images.shape)}. Convert them to grey from 0 to 255; for one, pass image[None]."
        )
    n, height, width = images.shape
    names = feature_names((height, width), families=families, levels=levels, dense=dense)
    settings = Settings(levels=int(levels), dense=dense)
    device = jax.device_put(0).device  # The caller's default, which threads do not inherit.
    on_cpu = device.platform == "cpu"
    # Small images take more room than their pixels: they are padded, and the GLCM does not shrink.
    room = max(max(height, 64) * max(width, 64), 4 * settings.levels**2)
    size = max(1, (_CPU_BATCH_PIXELS if on_cpu else _ACCELERATOR_BATCH_PIXELS) // room)
    features = np.empty((n, len(names)), np.float32)

    def load(start: int) -> jax.Array:
        batch = images[start : start + size]
        if len(batch) < size:
            batch = np.pad(batch, ((0, size - len(batch)), (0, 0), (0, 0)))
        return jax.device_put(batch, device)

    def store(start: int, parts: list[jax.Array]) -> int:
        rows = features[start : start + size]
        np.concatenate([part[: len(rows)] for part in jax.device_get(parts)], axis=1, out=rows)
        return len(rows)

    def run(start: int) -> int:
        batch = load(start)
        return store(start, [describe(batch, family, settings) for family in families])

    # XLA cannot spread one image's histogram over cores, so each core takes whole batches.
    threads = None if on_cpu else _ACCELERATOR_THREADS
    with ThreadPoolExecutor(threads) as pool, progress(None, "Texture", total=n) as bar:
        # The first batch is shared out by family instead, so that they compile side by side.
        first = load(0)
        parts = pool.map(lambda family: describe(first, family, settings), families)
        others = pool.map(run, range(size, n, size))
        bar.update(store(0, list(parts)))
        for done in others:
            bar.update(done)
    return features
