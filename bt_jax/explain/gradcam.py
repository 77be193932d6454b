"""Grad-CAM (Selvaraju et al., 2017), for any score that is linear in a network's outputs."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

# A peak under this share of the map's own range is noise, not evidence for the class.
_FAINTEST_PEAK = 0.01


def grad_cam(
    nudged: Callable[[Array], Float[Array, "image output"]],
    activations: Float[Array, "image h w channel"],
    slopes: Float[Array, "image output"],
    *,
    average: bool,
) -> Float[Array, "image h w"]:
    """Where each image's activations raise its score, `sum(slopes * outputs)`.

    `nudged` gives the outputs once its argument is added to the activations. With `average`, a
    channel's cells are nudged as one, so it has one weight: the classic form. Without, each cell
    keeps its own (HiResCAM; Draelos and Carin, 2020). A map peaks at 1, or is all 0.
    """
    nudge = jnp.zeros_like(activations[:, :1, :1] if average else activations)
    (gradients,) = jax.vjp(nudged, nudge)[1](slopes)
    evidence = (gradients * activations).sum(-1)
    peak = evidence.max((1, 2), keepdims=True)
    found = peak > _FAINTEST_PEAK * jnp.abs(evidence).max((1, 2), keepdims=True)
    return jnp.where(found, jnp.maximum(evidence, 0) / peak, 0)


def slopes_from_shap(
    shap: Float[np.ndarray, "image feature"],
    features: Float[np.ndarray, "image feature"],
    mean: Float[np.ndarray, " feature"],
    scale: Float[np.ndarray, " feature"],
) -> Float[np.ndarray, "image feature"]:
    """Stands in for the gradient that trees lack: each feature's effect over its departure.

    A SHAP value is what a feature added by differing from its usual value, so their ratio is a
    secant slope. It is damped where the feature is about usual, and the ratio would explode.
    """
    departure = features - mean
    return shap * departure / (departure**2 + (0.5 * scale) ** 2 + 1e-12)


def spread_cells(
    cells: Float[np.ndarray, "*image cell cell"], centres: Float[np.ndarray, " cell"], size: int
) -> Float[np.ndarray, "*image size size"]:
    """The map in the view's pixels. It fades out past the outermost cells' centres."""
    stride = centres[1] - centres[0] if len(centres) > 1 else size
    distances = np.abs(np.arange(size)[:, None] - centres)
    weights = np.maximum(1 - distances / stride, 0, dtype=np.float32)
    return weights @ cells @ weights.T
