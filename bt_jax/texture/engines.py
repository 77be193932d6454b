"""The three ways to run a family over a block of images. A CPU's two give the same bits."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, UInt8

from bt_jax.core.devices import cpu_tuning
from bt_jax.texture.families import MODULES
from bt_jax.texture.pixels import Settings

Images = UInt8[np.ndarray, "n h w"]
Features = Float[np.ndarray, "n feature"]
Engine = Callable[[Images, str, Settings], Features]


def in_numpy(images: Images, family: str, settings: Settings) -> Features:
    """Slower for each image than `compiled`, but it starts at once."""
    return _finish(MODULES[family].count(images, settings), images, family, settings)


def compiled(
    images: Images, family: str, settings: Settings, *, size: int, device: jax.Device
) -> Features:
    """Pads the images to `size`, so that blocks of any length share compiled code."""
    padding = ((0, size - len(images)), (0, 0), (0, 0))
    block = jax.device_put(np.pad(images, padding) if len(images) < size else images, device)
    if device.platform != "cpu":
        return np.asarray(describe(block, family, settings))[: len(images)]
    counts = count_one_by_one(block, family, settings)
    counts = jax.tree.map(lambda part: np.asarray(part)[: len(images), 0], counts)
    return _finish(counts, images, family, settings)


@partial(jax.jit, static_argnums=(1, 2))
def describe(images: UInt8[Array, "n h w"], family: str, settings: Settings) -> Array:
    """An accelerator's program: all of a family's work, on all the images at once."""
    module = MODULES[family]
    with jax.default_matmul_precision("highest"):  # A GPU would otherwise round to TF32.
        return module.features(module.count(images, settings), images.shape[1:], settings)


@partial(jax.jit, static_argnums=(1, 2), compiler_options=cpu_tuning(cores_are_busy=True))
def count_one_by_one(images: UInt8[Array, "n h w"], family: str, settings: Settings) -> Any:
    """A CPU's program, in which each image stays in the cache."""
    return jax.lax.map(lambda image: MODULES[family].count(image[None], settings), images)


def _finish(counts: Any, images: Images, family: str, settings: Settings) -> Features:
    """Counts are exact, and all that rounds is done here, in one way, whoever counted."""
    counts = jax.tree.map(np.ascontiguousarray, counts)  # NumPy sums in the order of memory.
    with np.errstate(divide="ignore", invalid="ignore"):  # Flat images get their own values.
        return MODULES[family].features(counts, images.shape[1:], settings)
