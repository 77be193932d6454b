"""Reads a backbone's tokens: where the lesion is, whether there is one, and of what kind.

Whether there is a lesion is read from the map alone, and its kind from the tokens that the map
points at. So the map is the reason for the answer, not an account made afterwards.
"""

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
_BACKGROUND = -4.0  # The log odds of a lesion in a cell, before training.
_MARGIN = 5  # Cells around an outline that may hold swelling, and so are not called healthy.


class Reading(NamedTuple):
    cells: Float[Array, "image row column"]  # The log odds of a lesion.
    kinds: Float[Array, "image class"]  # Logits, given that there is a lesion.
    features: Float[Array, "image feature"]  # The lesion's tokens, pooled, then the class token.


class Targets(NamedTuple):
    mask: Float[Array, "image row column"]
    has_mask: Bool[Array, " image"]  # A healthy picture has one: it is empty.
    has_lesion: Bool[Array, " image"]
    has_kind: Bool[Array, " image"]  # A graft has none, since a lesion's place tells its kind.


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
        self.neighbours = nnx.Param(jnp.zeros((3, 3, width)))
        self.mix = nnx.Linear(width, width, rngs=rngs)
        zero: dict[str, Any] = {"kernel_init": nnx.initializers.zeros, "rngs": rngs}
        self.locate = nnx.Linear(width, SPLIT**2, **zero)
        self.name = nnx.Linear(2 * channels + width, n_classes, **zero)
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
        grid = jnp.pad(hidden.reshape(n, side, side, -1), ((0, 0), (1, 1), (1, 1), (0, 0)))
        around = sum(
            grid[:, i : i + side, j : j + side] * (1 / 9 + 3 * self.neighbours[i, j])
            for i, j in np.ndindex(3, 3)
        )
        hidden += nnx.gelu(self.mix(jnp.reshape(around, hidden.shape)))
        cells = self.locate(hidden) + _BACKGROUND

        attention = nnx.softmax(nnx.log_sigmoid(cells), axis=(1, 2)).sum(2)[:, None]
        lesion = ((jax.lax.stop_gradient(attention) @ patches)[:, 0] - mean) * gain
        whole = (tokens[:, 0] - mean) * gain
        # The class token says much about style, so the scales make it the slowest to be learned.
        evidence = jnp.hstack([0.3 * lesion, 0.1 * whole, (attention @ hidden)[:, 0]])
        kinds = self.name(
            dropout(evidence, None if key is None else draw_seeds(key, n, 1)[:, 0], self.rate)
        )
        cells = cells.reshape(n, side, side, SPLIT, SPLIT).swapaxes(2, 3)
        return Reading(cells.reshape(n, side * SPLIT, -1), kinds, jnp.hstack([lesion, whole]))

    def presence(self, cells: Array, within: Array | None = None) -> Float[Array, " image"]:
        """The log odds that there is a lesion anywhere, or anywhere `within`."""
        cells = cells if within is None else jnp.where(within, cells, -30)
        return nnx.logsumexp(cells, axis=(1, 2)) - 2 - 10 * self.threshold[...]

    def log_kinds(self, kinds: Array) -> Float[Array, "image class"]:
        return nnx.log_softmax(
            kinds if self.healthy is None else kinds.at[:, self.healthy].set(-1e4)
        )

    def logits(self, presence: Array, kinds: Array) -> Float[Array, "image class"]:
        if self.healthy is None:
            return self.log_kinds(kinds)
        sick = self.log_kinds(kinds) + nnx.log_sigmoid(presence)[:, None]
        return sick.at[:, self.healthy].set(nnx.log_sigmoid(-presence))


def lesion_loss(
    head: LesionHead, batch: Chunk, key: Array, smoothing: float
) -> tuple[Array, Array]:
    tokens, targets = batch.inputs
    cells, kinds, _ = head(tokens, key)
    presence, is_outlined = head.presence(cells), targets.mask.any((1, 2))
    loss = (
        targets.has_mask * 5 * optax.sigmoid_binary_cross_entropy(cells, targets.mask).mean((1, 2))
    )
    loss += is_outlined * _outline_loss(cells, targets.mask)

    is_kind = np.arange(kinds.shape[1]) != head.healthy
    wanted = (1 - smoothing) * nnx.one_hot(batch.labels, len(is_kind)) + smoothing / is_kind.sum()
    loss -= 0.5 * targets.has_kind * (wanted * is_kind * head.log_kinds(kinds)).sum(1)
    if head.healthy is not None:
        loss += 0.5 * optax.sigmoid_binary_cross_entropy(
            presence, jnp.abs(targets.has_lesion - smoothing / 2)
        )
        # Away from its lesion, a tumour scan is a healthy one in the tumour scans' own style.
        window = (2 * _MARGIN + 1,) * 2
        near = nnx.max_pool(targets.mask[..., None], window, padding="SAME")[..., 0] > 0
        loss += 0.25 * is_outlined * nnx.softplus(head.presence(cells, ~near))
    is_right = head.logits(presence, kinds).argmax(1) == batch.labels
    return loss, jnp.where(targets.has_lesion & ~targets.has_kind, presence > 0, is_right)


def _outline_loss(cells: Array, mask: Array) -> Array:
    """Dice's loss, and one that puts the peak well inside the outline."""
    found, plane = nnx.sigmoid(cells), (1, 2)
    dice = (2 * (found * mask).sum(plane) + 1) / (found.sum(plane) + mask.sum(plane) + 1)
    inside = nnx.logsumexp(cells + jnp.log(mask**2 + 1e-6), plane) - nnx.logsumexp(cells, plane)
    return 1 - dice - 0.3 * inside
