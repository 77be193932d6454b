"""The labels of each query's nearest rows, without sorting its distances.

On a CPU, XLA vectorises a minimum down the columns of a matrix, and is far slower at `top_k`.
"""

import math

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

_INT32 = jnp.iinfo(jnp.int32)
_ROWS_FOR_BLOCKS = 512  # With fewer, one round is as fast as two, and compiles sooner.


def nearest_labels(
    distances: Float[Array, "row query"], labels: Int[Array, " row"], n_labels: int, k: int
) -> Int[Array, "k query"]:
    """Distances are float32, and negative only by rounding. Any of equally near rows may win."""
    # Such floats sort as their bits do. With the label in the last bits, no index is needed.
    label_bits = 2 ** (n_labels - 1).bit_length() - 1

    def keys(distances: Array, labels: Array) -> Array:
        return lax.bitcast_convert_type(distances, jnp.int32) & ~label_bits | labels

    n_rows, n_queries = distances.shape
    # Blocks of about sqrt(rows / k) make the two rounds below equally small.
    size = math.gcd(n_rows, 2 ** round(math.log2(max(n_rows / k, 1)) / 2))
    if size < 8 or n_rows < _ROWS_FOR_BLOCKS:
        return _smallest(keys(distances, labels[:, None]), k) & label_bits
    # The k nearest rows lie in the k blocks with the smallest minima.
    blocks = distances.reshape(-1, size, n_queries)
    chosen = _rows_of_smallest(lax.bitcast_convert_type(blocks.min(axis=1), jnp.int32), k)
    finalists = keys(
        jnp.take_along_axis(blocks, chosen[:, None], axis=0, mode="promise_in_bounds"),
        labels.reshape(-1, size)[chosen].swapaxes(1, 2),
    )
    return _smallest(finalists.reshape(-1, n_queries), k) & label_bits


def _smallest(values: Int[Array, "row query"], k: int) -> Int[Array, "k query"]:
    """Each column's `k` smallest values, in order."""

    def insert(best: Array, row: Array) -> tuple[Array, None]:
        above = jnp.pad(best[:-1], ((1, 0), (0, 0)), constant_values=_INT32.min)
        return jnp.minimum(best, jnp.maximum(above, row)), None

    return lax.platform_dependent(
        values,
        cpu=lambda values: lax.scan(insert, jnp.full_like(values[:k], _INT32.max), values)[0],
        # A GPU would launch a kernel for each row of that loop, and sorts short columns quickly.
        default=lambda values: jnp.sort(values, axis=0, stable=False)[:k],
    )


def _rows_of_smallest(values: Int[Array, "row query"], k: int) -> Int[Array, "k query"]:
    rows = jnp.arange(len(values), dtype=jnp.int32)[:, None]
    smallest = _smallest(values, k)
    found: list[Array] = []
    for place, value in enumerate(smallest):
        after = jnp.where(value == smallest[place - 1], found[-1], -1) if place else -1
        found.append(jnp.where((values == value) & (rows > after), rows, len(values)).min(axis=0))
    return jnp.stack(found)
