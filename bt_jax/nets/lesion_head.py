"""Reads a backbone's tokens: where the lesion is, whether there is one, and of what kind.

The map's strength says whether there is a lesion. The tokens that it points at correct that, and
give the kind. So the map is a step toward the answer, not an account made afterwards.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Bool, Float, Int8

from bt_jax.core.feeds import Chunk
from bt_jax.nets.dropout import draw_seeds, dropout

SPLIT = 2  # The map has this many cells along each side of a patch.
# Scales of the lesion, its ring, the whole picture and the class token. Smaller is learned slower.
_EMPHASIS = np.array([0.2, 0.2, 0.3, 0.07], np.float32)
N_POOLS = len(_EMPHASIS)
_N_GLANCES = 4
_PEAK_GAIN = 0.3  # Maxima are large beside means.
_BACKGROUND = -4.0  # The log odds of a lesion in a cell, before training.


class Reading(NamedTuple):
    cells: Float[Array, "image row column"]  # The log odds of a lesion.
    presence: Float[Array, " image"]  # The log odds of one anywhere.
    kinds: Float[Array, "image class"]  # Logits, given a lesion. The healthy one is in `presence`.
    features: Float[Array, "image feature"]  # Tokens, pooled in `N_POOLS` ways.


class Targets(NamedTuple):
    mask: Float[Array, "image row column"]
    has_mask: Bool[Array, " image"]  # A healthy picture has one: it is empty.
    has_lesion: Bool[Array, " image"]
    has_kind: Bool[Array, " image"]  # A graft has none, since a lesion's place tells its kind.


class Neighbours(nnx.Module):
    """What each place learns from the 3 × 3 around it. Its weights start near to a plain mean."""

    def __init__(self, width: int, spread: float, rngs: nnx.Rngs) -> None:
        self.weights = nnx.Param(spread * jax.random.normal(rngs.params(), (3, 3, width)))
        self.mix = nnx.Linear(width, width, rngs=rngs)

    def __call__(self, grid: Float[Array, "image side side width"]) -> Array:
        side, padded = grid.shape[1], jnp.pad(grid, ((0, 0), (1, 1), (1, 1), (0, 0)))
        around: Any = sum(
            padded[:, i : i + side, j : j + side] * (1 / 9 + 3 * self.weights[i, j])
            for i, j in np.ndindex(3, 3)
        )
        return nnx.gelu(self.mix(around.reshape(-1, grid.shape[3]))).reshape(grid.shape)


class LesionHead(nnx.Module):
    """`healthy` is the number of the class that has no lesion, if any."""

    def __init__(
        self,
        channels: int,
        n_classes: int,
        healthy: int | None,
        width: int,
        rate: float,
        *,
        rngs: nnx.Rngs,
    ) -> None:
        self.healthy, self.rate = healthy, rate
        self.mean, self.gain = nnx.BatchStat(jnp.zeros(channels)), nnx.BatchStat(jnp.ones(channels))
        self.narrow = nnx.Linear(channels, width, rngs=rngs)
        self.near, self.far = Neighbours(width, 0.0, rngs), Neighbours(width, 0.1, rngs)
        zero: dict[str, Any] = {"kernel_init": nnx.initializers.zeros, "rngs": rngs}
        self.locate = nnx.Linear(width, SPLIT**2, **zero)
        self.glances = nnx.Linear(width, _N_GLANCES, use_bias=False, rngs=rngs)
        n_clues = N_POOLS * channels + (_N_GLANCES + 2) * width
        self.combine = nnx.Linear(n_clues, 2 * width, rngs=rngs)
        self.name = nnx.Linear(n_clues + 2 * width, n_classes, **zero)
        self.threshold = nnx.Param(jnp.zeros(()))

    def standardise_by(self, tokens: Int8[np.ndarray, "image token channel"]) -> None:
        self.mean[...] = jnp.asarray(tokens.mean((0, 1), np.float32))
        self.gain[...] = jnp.asarray(1 / (tokens.std((0, 1), np.float32) + 1))

    def __call__(
        self, tokens: Int8[Array, "image token channel"], key: Array | None = None
    ) -> Reading:
        n, side = len(tokens), math.isqrt(tokens.shape[1])
        patches, mean, gain = tokens[:, 1:].astype(jnp.float32), self.mean[...], self.gain[...]
        # Standardising is folded into the small matrix, which saves a pass over the tokens.
        kernel = gain[:, None] * self.narrow.kernel[...]
        hidden = nnx.gelu(patches @ kernel + (self.narrow.bias[...] - mean @ kernel))  # type: ignore[index]
        grid = hidden.reshape(n, side, side, -1)
        grid += self.near(grid)
        cells = self.locate(grid.reshape(hidden.shape)) + _BACKGROUND

        attention = nnx.softmax(nnx.log_sigmoid(cells), axis=(1, 2)).sum(2)
        pooled = jnp.hstack([jax.lax.stop_gradient(_regions(attention)) @ patches, tokens[:, :1]])
        features = ((pooled - mean) * gain * _EMPHASIS[:, None]).reshape(n, -1)
        evidence = jnp.hstack([features, self._survey(grid, attention)])
        evidence = dropout(
            evidence, None if key is None else draw_seeds(key, n, 1)[:, 0], self.rate
        )
        kinds = self.name(jnp.hstack([evidence, nnx.gelu(self.combine(evidence))]))
        cells = (
            cells.reshape(n, side, side, SPLIT, SPLIT).swapaxes(2, 3).reshape(n, side * SPLIT, -1)
        )
        presence = jax.lax.stop_gradient(self.presence_in(cells))
        if self.healthy is not None:  # A second opinion, on lesions that the map finds faint.
            presence -= kinds[:, self.healthy]
        return Reading(cells, presence, kinds, features)

    def _survey(
        self, grid: Float[Array, "image side side width"], attention: Float[Array, "image patch"]
    ) -> Float[Array, "image clue"]:
        """Patches in their wider setting: under the map, where it learns to glance, and at most.

        A kind shows beyond the lesion too, as in where it lies and what it presses on.
        """
        n, side, _, width = grid.shape
        even = jnp.pad(grid, ((0, 0), (0, side % 2), (0, side % 2), (0, 0)))
        blocks = even.reshape(n, -(-side // 2), 2, -1, 2, width)
        blocks += self.far(blocks.mean((2, 4)))[:, :, None, :, None]
        hidden = blocks.reshape(even.shape)[:, :side, :side].reshape(n, -1, width)
        # A maximum's gradient finds its place by equality, so must not meet a recomputed copy.
        hidden = jax.lax.optimization_barrier(hidden)
        weights = jnp.hstack([attention[:, None], nnx.softmax(self.glances(hidden), axis=1).mT])
        return jnp.hstack([(weights @ hidden).reshape(n, -1), _PEAK_GAIN * hidden.max(1)])

    def presence_in(self, cells: Float[Array, "image row column"]) -> Float[Array, " image"]:
        """The log odds of a lesion anywhere, by the map alone."""
        return nnx.logsumexp(cells, axis=(1, 2)) - 2 - 10 * self.threshold[...]


@functools.partial(jax.jit, static_argnums=2)
def class_logits(presence: Any, kinds: Any, healthy: int | None) -> Float[Array, "image class"]:
    """Log probabilities: of no lesion, and of a lesion of each kind."""
    if healthy is None:
        return _log_kinds(kinds, healthy)
    sick = _log_kinds(kinds, healthy) + nnx.log_sigmoid(presence)[:, None]
    return sick.at[:, healthy].set(nnx.log_sigmoid(-presence))


def lesion_loss(
    head: LesionHead, batch: Chunk, key: Array, smoothing: float
) -> tuple[Array, Array]:
    tokens, targets = batch.inputs
    cells, presence, kinds, _ = head(tokens, key)
    is_outlined = targets.mask.any((1, 2))
    loss = (
        targets.has_mask * 5 * optax.sigmoid_binary_cross_entropy(cells, targets.mask).mean((1, 2))
    )
    loss += is_outlined * _outline_loss(cells, targets.mask)

    is_kind = np.arange(kinds.shape[1]) != head.healthy
    wanted = (1 - smoothing) * nnx.one_hot(batch.labels, len(is_kind)) + smoothing / is_kind.sum()
    loss -= 0.5 * targets.has_kind * (wanted * is_kind * _log_kinds(kinds, head.healthy)).sum(1)
    if head.healthy is not None:
        truth = jnp.abs(targets.has_lesion - smoothing / 2)
        for odds in (head.presence_in(cells), presence):
            loss += optax.sigmoid_binary_cross_entropy(odds, truth)
    is_right = class_logits(presence, kinds, head.healthy).argmax(1) == batch.labels
    return loss, jnp.where(targets.has_lesion & ~targets.has_kind, presence > 0, is_right)


def _outline_loss(cells: Array, mask: Array) -> Array:
    """Dice's loss, and one that puts the peak well inside the outline."""
    found, plane = nnx.sigmoid(cells), (1, 2)
    dice = (2 * (found * mask).sum(plane) + 1) / (found.sum(plane) + mask.sum(plane) + 1)
    inside = nnx.logsumexp(cells + jnp.log(mask**2 + 1e-6), plane) - nnx.logsumexp(cells, plane)
    return 1 - dice - 0.3 * inside


def _log_kinds(kinds: Array, healthy: int | None) -> Float[Array, "image class"]:
    return nnx.log_softmax(kinds if healthy is None else kinds.at[:, healthy].set(-1e4))


def _regions(attention: Float[Array, "image patch"]) -> Float[Array, "image 3 patch"]:
    """Weights over the patches of the lesion, of a ring around it, and of the whole picture."""
    places = np.arange(math.isqrt(attention.shape[1]))
    band = np.float32(np.abs(places[:, None] - places) <= 1)
    grid = attention.reshape(-1, *band.shape)
    ring = band @ grid @ band * (1.001 - grid / grid.max((1, 2), keepdims=True))
    regions = jnp.stack([grid, ring, jnp.ones_like(grid)], axis=1).reshape(len(grid), 3, -1)
    return regions / regions.sum(2, keepdims=True)
