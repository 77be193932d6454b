"""Grad-CAM for a backbone, from activations that may have been stored."""

import functools
import math
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from bt_jax.core import devices
from bt_jax.explain.gradcam import grad_cam
from bt_jax.nets.backbones.network import Backbone

_BATCH = 8


def evidence(
    backbone: Backbone,
    activations: list[np.ndarray],
    usual: Float[np.ndarray, "place channel"],
    slopes: Float[np.ndarray, "image feature"],
    average: bool,
) -> Iterator[Float[np.ndarray, "cell cell"]]:
    """Where each image's departure from `usual` raises `sum(slopes * features)`.

    Much of a cell's value only says where the cell is, which is no evidence for any class.
    """
    size = devices.padded_size(_BATCH)
    for start in range(0, len(slopes), size):
        rows = np.arange(start, start + size) % len(slopes)
        batch = np.stack([activations[row] for row in rows]), slopes[rows].astype(np.float32)
        yield from np.asarray(_compile(average)((backbone, usual), batch))[: len(slopes) - start]


@functools.cache
def _compile(average: bool) -> Callable[..., Array]:
    @jax.default_matmul_precision("highest")
    def of_share(shared: tuple[Backbone, Array], share: tuple[Array, Array]) -> Array:
        backbone, usual = shared
        activations, slopes = share[0].astype(usual.dtype), share[1]
        n, side = len(slopes), math.isqrt(len(usual))
        grid = slice(-(side**2), None)
        departures = (activations - usual)[:, grid].reshape(n, side, side, -1)

        def features(nudge: Array) -> Array:
            cells = usual[grid] + (departures + nudge).reshape(n, side**2, -1)
            # Not `.at[].set`: when it covers the whole array, JAX 0.11.2's compiler crashes.
            return backbone.features(jnp.hstack([activations[:, : grid.start], cells]))

        return grad_cam(features, departures, slopes, average=average)

    return devices.jit(functools.partial(devices.map_shares, of_share))
