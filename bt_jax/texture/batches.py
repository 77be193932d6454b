"""Runs the families over any number of images, by whichever engine will finish first."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product

import jax
import joblib
import numpy as np
from jaxtyping import Float, UInt8
from threadpoolctl import ThreadpoolController

from bt_jax.core.errors import UserError
from bt_jax.core.progress import progress
from bt_jax.texture.engines import Engine, compiled, in_numpy
from bt_jax.texture.families import FAMILIES, LEVELS, feature_names
from bt_jax.texture.pixels import Settings

_CPU_BLOCK_PIXELS = 2**20
_ACCELERATOR_BLOCK_PIXELS = 2**24
_ACCELERATOR_THREADS = 4  # Enough for copies to overlap with the work.
_PIXELS_WORTH_COMPILING = 2**23  # NumPy takes about as long over these as XLA does to get ready.
_THREAD_POOLS = ThreadpoolController()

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
    # BLAS's own threads would fight ours, and their number would change how its products round.
    with (
        _THREAD_POOLS.limit(limits=1, user_api="blas"),
        ThreadPoolExecutor(threads) as pool,
        progress(None, "Texture", total=n) as bar,
    ):
        parts = pool.map(lambda task: run(*task), product(starts, families))
        for start in starts:
            rows = features[start : start + size]
            np.concatenate([next(parts) for _ in families], axis=1, out=rows)
            bar.update(len(rows))
    return features


def _plan(shape: tuple[int, ...], settings: Settings) -> tuple[Engine, int, int]:
    """The engine for images of this shape, the images in a block, and the number of threads."""
    n, height, width = shape
    # Small images take more room than their pixels: they are padded, and the GLCM does not shrink.
    room = max(max(height, 64) * max(width, 64), 4 * settings.levels**2)
    device = jax.device_put(0).device  # The caller's default, which threads do not inherit.
    if device.platform != "cpu":
        size = max(1, _ACCELERATOR_BLOCK_PIXELS // room)
        return partial(compiled, size=size, device=device), size, _ACCELERATOR_THREADS
    size, key = max(1, _CPU_BLOCK_PIXELS // room), (height, width, settings)
    is_few = 8 * n <= size  # Then padding would be most of the work, and threads would only queue.
    is_large = n * height * width >= _PIXELS_WORTH_COMPILING
    is_habit = _pixels_seen[key] >= 2 * _PIXELS_WORTH_COMPILING and not is_few
    _pixels_seen[key] += n * height * width
    engine = partial(compiled, size=size, device=device) if is_large or is_habit else in_numpy
    return engine, size, 1 if is_few else joblib.cpu_count()
