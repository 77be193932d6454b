"""A network with random weights, whose maps must differ (Adebayo et al., 2018)."""

import copy
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def randomised[Holder](holder: Holder, rng: np.random.Generator) -> Holder:
    """A copy in which every weight matrix and kernel is noise of the same size.

    It finds them in pytrees, Flax modules among them, and in the attributes of bt_jax's objects.
    All else is shared with the original, so `holder` must keep no cache of its outputs.
    """

    def redraw(leaf: Any) -> Any:
        if isinstance(leaf, jax.Array | np.ndarray):
            if leaf.ndim < 2 or not jnp.issubdtype(leaf.dtype, jnp.floating):
                return leaf
            size = np.asarray(leaf, np.float32).std()
            noise = (size * rng.standard_normal(leaf.shape, np.float32)).astype(leaf.dtype)
            return jax.device_put(noise, leaf.sharding) if isinstance(leaf, jax.Array) else noise
        if type(leaf).__module__.startswith("bt_jax.") and hasattr(leaf, "__dict__"):
            twin = copy.copy(leaf)
            vars(twin).update({name: randomised(part, rng) for name, part in vars(leaf).items()})
            return twin
        return leaf

    return jax.tree.map(redraw, holder)
