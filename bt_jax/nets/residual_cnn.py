"""A small residual CNN, shaped so that most of its time goes to large matrix products."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from bt_jax.core import devices
from bt_jax.core.feeds import Chunk
from bt_jax.core.training import score_logits
from bt_jax.nets import bfloat16
from bt_jax.nets.batch_norm import BatchNorm
from bt_jax.nets.dropout import draw_seeds, dropout

STEM = 32
# Each stage halves the map with a 2 × 2 convolution: its channels, then its 3 × 3 convolutions.
STAGES = ((64, 1), (128, 2))
FEATURES = 256
STRIDE = 4 * 2 ** len(STAGES)  # Pixels between neighbouring cells of the trunk's output.
FEATURE_GAIN = 0.3  # Maxima are large and alike, and would make the output layer's steps jump.


class Layer(nnx.Module):
    """A convolution and batch norm. Given each image's weight, it is in training."""

    def __init__(
        self, inputs: int, outputs: int, side: int, stride: int, rng: np.random.Generator
    ) -> None:
        kernel = rng.standard_normal((side, side, inputs, outputs), np.float32)
        self.kernel = nnx.Param(kernel * (side * side * inputs) ** -0.5)
        self.norm = BatchNorm(outputs)
        self.stride, self.platform = stride, devices.platform()

    def __call__(self, x: Array, weights: Float[Array, " image"] | None) -> Array:
        kernel, stride = self.kernel[...], self.stride
        # Only training gives up precision for speed, so that all machines predict alike.
        if weights is None:
            return self.norm(_convolve(x, kernel, stride), None)
        if self.platform == "cpu":
            y = devices.map_shares(lambda k, share: bfloat16.convolve(share, k, stride), kernel, x)
        else:
            y = _convolve(x.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16), stride)
        return self.norm(y.astype(jnp.float32), weights)


class ResidualCNN(nnx.Module):
    """Takes pixels from 0 to 255. With `mirror`, a prediction also sees them left to right."""

    CPU_BATCH = 32  # In inference.

    def __init__(
        self,
        n_classes: int,
        size: int = 128,
        conv_dropout: float = 0.0,
        dense_dropout: float = 0.0,
        standardise: bool = True,
        mirror: bool = True,
        *,
        seed: int,
    ) -> None:
        self.cells = size // STRIDE
        self.conv_dropout, self.dense_dropout = conv_dropout, dense_dropout
        self.standardise, self.mirror = standardise, mirror
        rng = np.random.default_rng(seed)  # JAX's would be compiled anew for each shape.
        self.stem = Layer(1, STEM, 8, 4, rng)
        widths = [STEM, *(width for width, _ in STAGES)]
        self.merges = nnx.List(Layer(*pair, 2, 2, rng) for pair in itertools.pairwise(widths))
        self.blocks = nnx.List(
            nnx.List(Layer(width, width, 3, 1, rng) for _ in range(depth))
            for width, depth in STAGES
        )
        self.widen = Layer(widths[-1], FEATURES, 1, 1, rng)
        self.output = nnx.Param(np.zeros((FEATURES, n_classes), np.float32))
        self.output_bias = nnx.Param(np.zeros(n_classes, np.float32))

    def __call__(
        self, images: Float[Array, "image size size"], weights: Float[Array, " image"], key: Array
    ) -> Float[Array, "image class"]:
        """The logits in training. An image of weight 0 is padding, and affects no other."""
        seeds = draw_seeds(key, len(images), len(STAGES) + 1)
        features = _pool(self._maps(images, weights, seeds))
        return self._logits(dropout(features, seeds[:, -1], self.dense_dropout))

    def trunk(
        self, images: Float[Array, "image size size"]
    ) -> Float[Array, "image cell cell channel"]:
        """A mirror image's map is turned back and joined as further channels, so cells align."""
        maps = [self._maps(images)]
        if self.mirror:
            maps.append(self._maps(images[:, :, ::-1])[:, :, ::-1])
        return jnp.concatenate(maps, axis=-1)

    def head(self, maps: Float[Array, "image cell cell channel"]) -> dict[str, Array]:
        """The logits, and the features at each tap."""
        features = _pool(maps).reshape(len(maps), -1, FEATURES).mean(1)
        flat = maps.reshape(len(maps), self.cells**2, -1, FEATURES).mean(2).reshape(len(maps), -1)
        return {"conv": flat, "dense": features, "logits": self._logits(features)}

    def nudged_head(self, maps: Array, drive: None, nudge: Array) -> dict[str, Array]:
        return self.head(maps + nudge)

    def cell_centres(self) -> Float[np.ndarray, " cell"]:
        """The pixel on which each row or column of the trunk's output is centred."""
        return (STRIDE - 1) / 2 + STRIDE * np.arange(self.cells)

    def tap_widths(self) -> dict[str, int]:
        return {"dense": FEATURES, "conv": self.cells**2 * FEATURES}

    def _maps(
        self, images: Array, weights: Array | None = None, seeds: Array | None = None
    ) -> Array:
        x = images.astype(jnp.float32) / 255
        if self.standardise:
            x = jax.nn.standardize(x, axis=(1, 2), epsilon=1e-4)
        x = nnx.relu(self.stem(x[..., None], weights))
        for i, (merge, (*inner, last)) in enumerate(zip(self.merges, self.blocks, strict=True)):
            x = y = nnx.relu(merge(x, weights))
            for layer in inner:
                y = nnx.relu(layer(y, weights))
            x = nnx.relu(x + last(y, weights))
            x = dropout(x, None if seeds is None else seeds[:, i], self.conv_dropout)
        return nnx.relu(self.widen(x, weights))

    def _logits(self, features: Array) -> Array:
        return features @ self.output[...] + self.output_bias[...]


def objective(
    network: ResidualCNN, batch: Chunk, key: Array, smoothing: float
) -> tuple[Array, Array]:
    logits = network(batch.inputs, jnp.asarray(batch.weights), key)
    return score_logits(logits, batch.labels, smoothing)


def _pool(maps: Array) -> Array:
    # A tumour fills few cells, and a mean would drown it.
    return FEATURE_GAIN * maps.max((1, 2))


def _convolve(x: Array, kernel: Array, stride: int) -> Array:
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
