"""All 168 texture features, against scikit-image's three families on every core."""

from collections.abc import Iterator

import jax
import numpy as np
from joblib import Parallel, cpu_count, delayed

from benchmarks.peers import skimage_texture
from benchmarks.timing import Timing, measure
from bt_jax import texture
from bt_jax.data.phantoms import draw_slices


def run(quick: bool) -> Iterator[Timing]:
    many = 2048 if jax.default_backend() == "cpu" else 16384
    cases = [(32, 64)] if quick else [(1, 128), (253, 128), (many, 128), (253, 299)]
    with Parallel(n_jobs=1 if quick else cpu_count()) as workers:
        for n, size in cases:
            yield from _compare(n, size, workers)


def _compare(n: int, size: int, workers: Parallel) -> Iterator[Timing]:
    drawn, _ = draw_slices(min(n, 256), size, 0)
    images = np.resize(drawn, (n, size, size))
    work = f"Texture features, {n:,} × {size} px"

    def peer() -> object:
        if n == 1:
            return skimage_texture.extract(images)
        return workers(
            map(delayed(skimage_texture.extract), np.array_split(images, workers.n_jobs))
        )

    def ours() -> object:
        return texture.extract(images)

    jax.clear_caches()  # Blocks have one shape, so later cases would find their code compiled.
    first = measure(work, "bt_jax, first call", ours, items=n, repeats=1, warm_up=False)
    # Enough calls that most come after any change to compiled code.
    yield measure(work, "bt_jax", ours, items=n, repeats=11, note="from and to NumPy arrays")
    yield first
    note = f"no Tamura, 5 of the 22 GLCM statistics; processes: {min(n, workers.n_jobs)}"
    yield measure(work, "scikit-image", peer, items=n, note=note)
