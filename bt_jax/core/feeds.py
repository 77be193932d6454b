"""What the training loop needs from an input pipeline."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from bt_jax.core import devices


class Chunk(NamedTuple):
    """Several batches for one compiled call. Padding, which keeps shapes fixed, has weight 0."""

    inputs: Any  # A pytree with axes [step, row, ...], which `Feed.prepare` understands.
    labels: Int[np.ndarray, "step row"]
    weights: Float[np.ndarray, "step row"]


def as_given(resident: None, inputs: Array) -> Array:
    return inputs


@dataclass(frozen=True)
class Feed:
    steps_per_epoch: int
    # An epoch's chunks depend on its number alone, so that training can resume at any epoch.
    epoch: Callable[[int], Iterator[Chunk]]
    # Makes a network's input from `resident` and one step's inputs, inside the compiled step.
    prepare: Callable[[Any, Any], Array] = as_given
    resident: Any = None  # Arrays that stay on the devices throughout.


def count_steps(n_rows: int, batch_size: int) -> int:
    return -(-n_rows // batch_size)


def deal_chunks(
    labels: Int[np.ndarray, " n"], batch_size: int, chunk_steps: int, rng: np.random.Generator
) -> list[Chunk]:
    """One shuffled pass over the rows. Each chunk's inputs are row numbers."""
    n_chunks = count_steps(count_steps(len(labels), batch_size), chunk_steps)
    shape = (n_chunks, chunk_steps, batch_size)
    rows = np.resize(rng.permutation(len(labels)), shape).astype(np.int32)
    weights = (np.arange(rows.size) < len(labels)).reshape(shape).astype(np.float32)
    spare = ((0, 0), (0, 0), (0, devices.padded_size(batch_size) - batch_size))
    rows, weights = np.pad(rows, spare, "wrap"), np.pad(weights, spare)
    return [
        Chunk(inputs=chosen, labels=labels[chosen].astype(np.int32), weights=weight)
        for chosen, weight in zip(rows, weights, strict=True)
    ]
