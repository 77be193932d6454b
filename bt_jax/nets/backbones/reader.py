"""Runs a backbone in batches of one fixed shape.

So there is one compilation, and an image gets the same answer alone as among others.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, UInt8

from bt_jax.core import devices
from bt_jax.core.batching import batch_for, map_batches
from bt_jax.nets.backbones.cpu_schedule import run_on_core
from bt_jax.nets.backbones.network import Backbone
from bt_jax.nets.dinov2 import Dinov2

Pixels = UInt8[np.ndarray, "image size size"]
Features = Float[np.ndarray, "image feature"]

# Images that a core takes. DINOv2's tokens then fill whole vectors: XLA sums the rows that are left
# over in another order, and bfloat16 would make the last image's answer differ visibly.
_SHARE = 16
_MANY_CELLS = 150  # With more, one image gives DINOv2's products enough rows.
_GPU_BATCH_AT_128 = 256


class Reader:
    """Holds a copy of the weights, with kernels in the type that they are multiplied in."""

    def __init__(self, backbone: Backbone) -> None:
        backbone = nnx.clone(backbone)
        body = backbone.body
        for kernel in backbone.kernels:
            kernel.set_value(kernel.get_value().astype(jnp.dtype(body.products)))
        weights, structure = jax.tree.flatten(backbone)
        self._weights = jax.device_put(weights, devices.sharded(None))
        self._run = _compile(structure)
        self._share = 1 if isinstance(body, Dinov2) and body.cells**2 > _MANY_CELLS else _SHARE

    def features(self, pixels: Pixels) -> Features:
        return self._map(lambda batch: self._run(self._weights, batch)[0], pixels)

    def read(self, pixels: Pixels) -> tuple[Features, Float[np.ndarray, "image place channel"]]:
        """Features, and the trunk's activations. Those only serve maps, so they are bfloat16."""
        return self._map(functools.partial(self._run, self._weights), pixels)

    def _map(self, function: Callable[[Array], Any], pixels: Pixels) -> Any:
        if devices.platform() == "cpu":
            return map_batches(function, pixels, self._share * devices.mesh().size)
        return map_batches(function, pixels, batch_for(pixels.shape[1], _GPU_BATCH_AT_128))


@functools.lru_cache(maxsize=16)
def _compile(structure: Any) -> Callable[..., tuple[Array, Array]]:
    # A GPU would otherwise round float32 products to 10 bits.
    @jax.default_matmul_precision("highest")
    def of_share(weights: list[Array], images: Array) -> tuple[Array, Array]:
        backbone = jax.tree.unflatten(structure, weights)
        if devices.platform() == "cpu" and not isinstance(backbone.body, Dinov2):
            activations = jax.lax.collapse(run_on_core(backbone.body, images), 1, 3)
        else:
            activations = backbone.trunk(images)
        return backbone.features(activations), activations.astype(jnp.bfloat16)

    return devices.jit(functools.partial(devices.map_shares, of_share), keep_barriers=True)
