"""For code that runs both in NumPy and under `jax.jit`."""

from typing import Any

Array = Any  # NumPy's or JAX's.


def library(array: Array) -> Any:
    """`numpy` or `jax.numpy`, whichever the array belongs to."""
    return array.__array_namespace__()
