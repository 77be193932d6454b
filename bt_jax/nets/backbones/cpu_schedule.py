"""Runs a CNN's forward pass on one core, in an order that suits its caches.

Large maps want few images at a time, so that they stay in the cache. Small maps want many, so that
their large kernels are read less often. The early steps therefore take a batch in quarters, and the
earliest take those in quarters again. Compile with `devices.jit(keep_barriers=True)`.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from bt_jax.nets.backbones.convnet import ConvNet
from bt_jax.nets.backbones.windows import Maps
from bt_jax.nets.bfloat16 import as_bits, as_floats, pin

_ROWS = 512  # A matrix product with so many rows runs at nearly full speed.
_PARTS = 4


def run_on_core(network: ConvNet, images: Float[Array, "image size size"]) -> Maps:
    return _results(network, images, len(network.steps))[-1].astype(jnp.float32)


def _results(network: ConvNet, images: Array, stop: int) -> list[Maps]:
    """The embedded images, and the results of `stop` steps. XLA drops what nothing reads."""
    cells = [images.size / _PARTS]
    for step in network.steps[:stop]:
        cells.append(cells[step.inputs[0]] / step.stride**2)
    large = [place for place, count in enumerate(cells) if count >= _ROWS]
    if large and len(images) % _PARTS == 0:
        early = min(large[-1] + 1, stop)  # With the step that shrinks the map, less is handed on.
        parts = images.reshape(_PARTS, -1, *images.shape[1:])
        by_part = jax.lax.map(lambda part: _results(network, part, early), parts)
        results = [jax.lax.collapse(result, 0, 2) for result in by_part]
    else:
        results = [network.embed(images)]
    while len(results) <= stop:
        results.append(_next_result(network, results))
    return results


def _next_result(network: ConvNet, results: list[Maps]) -> Maps:
    step = network.steps[len(results) - 1]
    if step.op == "join" and network.products == "bfloat16":
        return as_floats(jnp.concatenate([as_bits(results[i]) for i in step.inputs], axis=-1))
    result = network.next_result(results)
    readers = [later for later in network.steps if len(results) in later.inputs]
    if len(readers) > 1:  # Unless it is written out, each reader computes it again.
        is_rounded = any(reader.is_product or reader.op == "join" for reader in readers)
        return pin(result.astype(network.products) if is_rounded else result)
    return result
