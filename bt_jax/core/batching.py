"""Runs a compiled function over any number of rows, in batches of one shape."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from bt_jax.core import devices


def batch_for(side: int, at_128: int) -> int:
    """`at_128`, halved until the batch has no more pixels than that many pictures of 128 px."""
    return max(1, at_128 >> ((side**2 - 1) // 128**2).bit_length())


def batches(rows: np.ndarray, batch_size: int) -> Iterator[jax.Array]:
    """Batches spread over the devices, the last padded with zeros."""
    batch_size = devices.padded_size(batch_size)
    for start in range(0, len(rows), batch_size):
        batch = rows[start : start + batch_size]
        if spare := batch_size - len(batch):
            batch = np.concatenate([batch, np.zeros((spare, *rows.shape[1:]), rows.dtype)])
        yield jax.device_put(batch, devices.sharded(0))


def join(results: Any, n_rows: int) -> Any:
    """The results for `batches`, as NumPy arrays without the padding."""
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:n_rows], *jax.device_get(results))


def map_batches(function: Callable[[jax.Array], Any], rows: np.ndarray, batch_size: int) -> Any:
    return join([function(batch) for batch in batches(rows, batch_size)], len(rows))
