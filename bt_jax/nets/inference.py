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


class Inference:
    """For a network with a `CPU_BATCH`, a `trunk`, and a `head` whose `outputs` become columns."""

    def __init__(self, network: Any, outputs: tuple[str, ...]) -> None:
        graph, weights = nnx.split(network)
        self._static = (graph, outputs)
        self._weights = jax.device_put(weights, devices.sharded(None))
        self._batch_at_128 = network.CPU_BATCH if devices.platform() == "cpu" else 256

    def outputs(self, pixels: np.ndarray) -> Float[np.ndarray, "image column"]:
        return join([columns for columns, _ in self._forward(pixels)], len(pixels))

    def run(self, pixels: np.ndarray) -> tuple[Float[np.ndarray, "image column"], list[Array]]:
        """The outputs, and each batch's activations, which stay on the device."""
        columns, activations = zip(*self._forward(pixels), strict=True)
        return join(columns, len(pixels)), list(activations)

    def through_head(
        self, function: Callable[..., Array], activations: list[Array], values: np.ndarray
    ) -> np.ndarray:
        """`function(head, activations, values)`, compiled, where `values` has a row per image."""
        compiled = _compile(*self._static, function)
        pairs = zip(activations, batches(values, len(activations[0])), strict=True)
        return join([compiled(self._weights, *pair) for pair in pairs], len(values))

    def _forward(self, pixels: np.ndarray) -> Iterator[tuple[Array, Array]]:
        compiled = _compile(*self._static, None)
        size = batch_for(pixels.shape[1], self._batch_at_128)
        return (compiled(self._weights, batch) for batch in batches(pixels, size))


@functools.lru_cache(maxsize=16)
def _compile(
    graph: nnx.GraphDef, outputs: tuple[str, ...], function: Callable[..., Array] | None
) -> Callable[..., Any]:
    # A GPU would otherwise round float32 products to 10 bits.
    @jax.default_matmul_precision("highest")
    def run(weights: Any, batch: Array, *values: Array) -> Any:
        network = nnx.merge(graph, weights)

        def head(activations: Array) -> Array:
            named = network.head(activations)
            return jnp.concatenate([named[name] for name in outputs], axis=1)

        if function:
            return function(head, batch, *values)
        activations = network.trunk(batch)
        return head(activations), activations

    return devices.jit(run)
