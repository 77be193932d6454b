"""Rows as the built-in fitnesses hold them: padded to common sizes, with whole-number weights."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

# Integers add up the same in any order. So equal subsets tie exactly, and a seed takes the same
# path alone as in a batch.
_WHOLE_WEIGHT = 2**30


def padded_size(n_rows: int) -> int:
    """A size shared by nearby row counts, so that the folds of one table compile once."""
    step = max(16, 2 ** (int(n_rows).bit_length() - 5))
    return -(-int(n_rows) // step) * step


def whole_weights(weights: Float[np.ndarray, " row"]) -> Int[np.ndarray, " row"]:
    return np.rint(weights * _WHOLE_WEIGHT).astype(np.int32)


def weighted_error(
    wrong: Bool[Array, "candidate row"], weights: Int[Array, " row"]
) -> Float[Array, " candidate"]:
    return jnp.where(wrong, weights, 0).sum(axis=1).astype(jnp.float32) / _WHOLE_WEIGHT
