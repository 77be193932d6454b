"""Two ways to feed augmented batches. For one seed, both give the same images."""

import functools
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import joblib
import numpy as np
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Float, Int, UInt8

from bt_jax.core import devices
from bt_jax.core.feeds import Chunk, Feed, count_steps, deal_chunks
from bt_jax.core.process import importing, with_stack_room
from bt_jax.data.augmentation import Augmentation

# Enough to spread the cost of a call. With twice as many, paper A's chunk would fill 32 MB, and
# glibc gives so large an array fresh pages each time.
_CHUNK_STEPS = 8


@dataclass(frozen=True)
class Plan:
    """Which rows each batch holds, and how each is transformed."""

    pixels: UInt8[np.ndarray, "n size size"]
    labels: Int[np.ndarray, " n"]
    augmentation: Augmentation
    batch_size: int
    seed: int

    @property
    def steps(self) -> int:
        return count_steps(len(self.labels), self.batch_size)

    def chunks(self, epoch: int, chunk_steps: int) -> list[Chunk]:
        """Chunks whose inputs are row numbers, and what the augmentation drew for them."""
        rng = np.random.default_rng([self.seed, epoch])
        draws = self.augmentation.draw(rng, *self.pixels.shape[:2])
        chunks = deal_chunks(self.labels, self.batch_size, chunk_steps, rng)
        return [
            chunk._replace(inputs=(chunk.inputs, *(drawn[chunk.inputs] for drawn in draws)))
            for chunk in chunks
        ]


def tf_data_feed(plan: Plan) -> Feed:
    """Augments on the host, a chunk ahead of training."""

    def epoch(number: int) -> Iterator[Chunk]:
        chunks = plan.chunks(number, _CHUNK_STEPS)
        if "tensorflow" not in sys.modules:
            yield from _padding_while_tensorflow_loads(chunks[0], plan.pixels.shape[1:])
        for chunk, images in zip(chunks, _warped(plan.pixels, chunks), strict=True):
            yield chunk._replace(inputs=images)

    return Feed(plan.steps, epoch)


def device_feed(plan: Plan) -> Feed:
    """Keeps the pixels on the device and augments there. On a GPU an epoch is one call."""
    chunk_steps = _CHUNK_STEPS if devices.platform() == "cpu" else plan.steps
    return Feed(
        plan.steps,
        epoch=lambda number: iter(plan.chunks(number, chunk_steps)),
        prepare=_warp,
        resident=plan.pixels,
    )


FEEDS: dict[str, Callable[[Plan], Feed]] = {"tf.data": tf_data_feed, "device": device_feed}


def import_tensorflow() -> ModuleType:
    """TensorFlow, silent and blind to any GPU, whose memory it would otherwise take."""
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"  # Importing JAX has set it already.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # Its notice ignores the log level.
    with importing():
        import tensorflow as tf

    tf.config.set_visible_devices([], "GPU")
    return tf


def _padding_while_tensorflow_loads(like: Chunk, shape: tuple[int, ...]) -> Iterator[Chunk]:
    """It teaches nothing, but XLA compiles the step for it, which takes as long as the import."""
    images = np.zeros((*like.labels.shape, *shape), np.float32)
    with (
        ThreadPoolExecutor(1) as meanwhile,
        devices.when_xla_compiles(lambda: meanwhile.submit(with_stack_room, import_tensorflow)),
    ):
        yield like._replace(inputs=images, weights=np.zeros_like(like.weights))


def _warped(pixels: UInt8[np.ndarray, "n size size"], chunks: list[Chunk]) -> Iterator[np.ndarray]:
    tf, compiled = import_tensorflow(), _host_warp()

    @tf.autograph.experimental.do_not_convert  # It has no branch on a tensor to rewrite.
    def warp(rows: Any, matrices: Any, powers: Any = None) -> Any:
        # The pixels stay NumPy's: as a tensor they would be copied, and are limited to 2 GB.
        images = tf.numpy_function(pixels.__getitem__, [rows], tf.uint8, stateful=False)
        return compiled(tf.reshape(images, (*rows.shape, *pixels.shape[1:])), matrices, powers)

    # The autotuner's thread sleeps for spells that double in length. It often misses the call to
    # wake as an epoch's iterator closes, and the epoch then lasts up to twice as long.
    options = tf.data.Options()
    options.autotune.enabled = False
    inputs = tuple(map(np.concatenate, zip(*(chunk.inputs for chunk in chunks), strict=True)))
    dataset = tf.data.Dataset.from_tensor_slices(inputs).with_options(options)
    # Cores train in step, so one that warped a chunk alone would hold up all the others.
    return dataset.map(warp, joblib.cpu_count()).batch(_CHUNK_STEPS).prefetch(1).as_numpy_iterator()


@functools.cache
def _host_warp() -> Callable[..., Any]:
    """`_warp` in TensorFlow. Compiled, it takes a sixth of the time of that library's own warp."""
    tf = import_tensorflow()

    @tf.function(jit_compile=True, autograph=False)
    def warp(images: Any, matrices: Any, powers: Any) -> Any:
        n, size, _ = images.shape
        flat, steps = tf.reshape(images, (n, -1)), tf.range(size, dtype=tf.float32)
        a, b, c = tf.unstack(matrices[..., None, None], axis=2)
        source = tf.clip_by_value(a * steps + b * steps[:, None] + c, 0, size - 1)
        corner = tf.minimum(tf.floor(source), size - 2)
        across, down = tf.unstack(source - corner, axis=1)
        first = tf.cast(corner[:, 1] * size + corner[:, 0], tf.int32)

        def along_row(offset: int) -> Any:
            left, right = (
                tf.cast(tf.gather(flat, first + offset + i, batch_dims=1), tf.float32)
                for i in (0, 1)
            )
            return left + (right - left) * across

        upper, lower = along_row(0), along_row(size)
        return _change_contrast(upper + (lower - upper) * down, powers, tf.math)

    # TensorFlow's own XLA reads the flags as it first compiles, and aborts at one meant for JAX's.
    flags = os.environ.pop("XLA_FLAGS", None)
    try:
        tf.function(tf.negative, jit_compile=True, autograph=False)(tf.zeros(1))
    finally:
        if flags is not None:
            os.environ["XLA_FLAGS"] = flags
    return warp


def _warp(
    pixels: UInt8[Array, "n size size"], inputs: tuple[Array, ...]
) -> Float[Array, "image size size"]:
    y, x = jnp.indices(pixels.shape[1:], jnp.float32)

    def warp_one(row: Array, matrix: Array, power: Array | None = None) -> Array:
        # Written out, because a GPU's matrix product would round the coordinates.
        source = [a * x + b * y + c for a, b, c in matrix[::-1]]
        image = map_coordinates(pixels[row].astype(jnp.float32), source, order=1, mode="nearest")
        return _change_contrast(image, power, jnp)

    return jax.vmap(warp_one)(*inputs)


def _change_contrast(images: Any, powers: Any, library: ModuleType) -> Any:
    if powers is None:
        return images
    # Unlike a power, these two are vectorised.
    return 255 * library.exp(powers[..., None, None] * library.log(images / 255 + 1e-12))
