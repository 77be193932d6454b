"""Runs the families over any number of images, by whichever engine will finish first."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import product

import numpy as np
from jaxtyping import Float, UInt8

from bt_jax.core.errors import UserError
from bt_jax.core.process import is_cpu_only
from bt_jax.core.progress import progress
from bt_jax.core.threads import map_on_cores
from bt_jax.texture.engines import Engine, in_numpy
from bt_jax.texture.families import FAMILIES, LEVELS, feature_names
from bt_jax.texture.pixels import Settings

_NUMPY_BLOCK_PIXELS = 2**19  # Its intermediate arrays stay in the cache.
_CPU_BLOCK_PIXELS = 2**20
_ACCELERATOR_BLOCK_PIXELS = 2**24
_ACCELERATOR_THREADS = 4  # Enough for copies to overlap with the work.
_PIXELS_WORTH_COMPILING = 2**23  # NumPy takes about as long over these as XLA does to get ready.

_pixels_seen: Counter[tuple[int, int, Settings]] = Counter()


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
    engine, size, threads = _plan(images.shape, settings)
    features = np.empty((n, len(names)), np.float32)
    starts = range(0, n, size)

    def run(start: int, family: str) -> np.ndarray:
        return engine(images[start : start + size], family, settings)

    # XLA cannot spread one image's histogram over cores, so each takes one family of one block.
    parts = map_on_cores(lambda task: run(*task), list(product(starts, families)), threads)
    with closing(parts), progress(None, "Texture", total=n) as bar:
        for start in starts:
            rows = features[start : start + size]
            np.concatenate([next(parts) for _ in families], axis=1, out=rows)
            bar.update(len(rows))
    return features


def _plan(shape: tuple[int, ...], settings: Settings) -> tuple[Engine, int, int | None]:
    """The engine for images of this shape, the images in a block, and any number of threads."""
    n, height, width = shape
    # Small images take more room than their pixels: they are padded, and the GLCM does not shrink.
    room = max(max(height, 64) * max(width, 64), 4 * settings.levels**2)
    size, key = max(1, _CPU_BLOCK_PIXELS // room), (height, width, settings)
    is_few = 8 * n <= size  # Then padding would be most of the work, and threads would only queue.
    is_large = n * height * width >= _PIXELS_WORTH_COMPILING
    is_habit = _pixels_seen[key] >= 2 * _PIXELS_WORTH_COMPILING and not is_few
    _pixels_seen[key] += n * height * width
    threads = 1 if is_few else None
    if is_large or is_habit or not is_cpu_only():
        from bt_jax.texture.compiling import compiled, default_device

        device = default_device()
        if device.platform != "cpu":
            size, threads = max(1, _ACCELERATOR_BLOCK_PIXELS // room), _ACCELERATOR_THREADS
        if is_large or is_habit or device.platform != "cpu":
            return partial(compiled, size=size, device=device), size, threads
    return in_numpy, max(1, _NUMPY_BLOCK_PIXELS // room), threads
