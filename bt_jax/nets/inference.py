"""Runs a trained network in batches of one fixed shape.

So there is one compilation, and an image gets the same answer alone as among others.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from bt_jax.core import devices
from bt_jax.core.batching import batch_for, batches, join

# A batch's activations, and the "drive" that its head gave, if it gave one.
Kept = tuple[Array, Array | None]


class Inference:
    """For a network with a `CPU_BATCH`, a `trunk`, and a `head` whose `outputs` become columns."""

    def __init__(self, network: Any, outputs: tuple[str, ...]) -> None:
        graph, weights = nnx.split(network)
        self._static = (graph, outputs)
        self._weights = jax.device_put(weights, devices.sharded(None))
        self._batch_at_128 = network.CPU_BATCH if devices.platform() == "cpu" else 256

    def outputs(self, pixels: np.ndarray) -> Float[np.ndarray, "image column"]:
        return join([columns for columns, _ in self._forward(pixels)], len(pixels))

    def run(self, pixels: np.ndarray) -> tuple[Float[np.ndarray, "image column"], list[Kept]]:
        """The outputs, and what `through_head` needs, which stays on the device."""
        columns, kept = zip(*self._forward(pixels), strict=True)
        return join(columns, len(pixels)), list(kept)

    def through_head(
        self, function: Callable[..., Array], kept: list[Kept], values: np.ndarray
    ) -> np.ndarray:
        """`function(nudged, activations, values)`, compiled, where `values` has a row per image.

        `nudged` gives the columns of the network's `nudged_head`.
        """
        compiled = _compile(*self._static, function)
        pairs = zip(kept, batches(values, len(kept[0][0])), strict=True)
        return join([compiled(self._weights, *pair) for pair in pairs], len(values))

    def _forward(self, pixels: np.ndarray) -> Iterator[tuple[Array, Kept]]:
        compiled = _compile(*self._static, None)
        size = batch_for(pixels.shape[1], self._batch_at_128)
        return (compiled(self._weights, batch) for batch in batches(pixels, size))


@functools.lru_cache(maxsize=16)
def _compile(
    graph: nnx.GraphDef, outputs: tuple[str, ...], function: Callable[..., Array] | None
) -> Callable[..., Any]:
    def columns(named: dict[str, Array]) -> Array:
        return jnp.concatenate([named[name] for name in outputs], axis=1)

    # A GPU would otherwise round float32 products to 10 bits.
    @jax.default_matmul_precision("highest")
    def run(weights: Any, batch: Any, *values: Array) -> Any:
        network = nnx.merge(graph, weights)
        if function:
            nudged = functools.partial(network.nudged_head, *batch)
            return function(lambda nudge: columns(nudged(nudge)), batch[0], *values)
        named = network.head(activations := network.trunk(batch))
        return columns(named), (activations, named.get("drive"))

    return devices.jit(run)
