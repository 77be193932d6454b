"""The compiled engine. It lies apart, so that a small job on a CPU need not import JAX."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, UInt8

from bt_jax.core.devices import cpu_tuning
from bt_jax.texture.engines import Features, Images, finish
from bt_jax.texture.families import MODULES
from bt_jax.texture.pixels import Settings


def default_device() -> jax.Device:
    """The caller's, which threads do not inherit."""
    return jax.device_put(0).device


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
    return finish(counts, images, family, settings)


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
