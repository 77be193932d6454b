"""Paper A's network: three convolutional blocks and three dense layers."""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from bt_jax.core import devices
from bt_jax.core.errors import UserError
from bt_jax.nets import convolution, winograd
from bt_jax.nets.dropout import draw_seeds, dropout
from bt_jax.nets.pooling import relu_pool_dropout
from bt_jax.nets.wide_linear import wide_linear

CHANNELS = (1, 32, 64, 128)
HIDDEN = (256, 128)
STRIDE = 8  # Pixels between neighbouring cells of the trunk's output.
FIELD = 22  # Pixels that one cell sees.


class PaperCNN(nnx.Module):
    """Takes pixels from 0 to 255. Given a key, it is in training: dropout is on."""

    TAPS = ("dense", "conv")

    def __init__(
        self,
        n_classes: int,
        size: int = 128,
        conv_dropout: float = 0.3,
        dense_dropout: float = 0.5,
        standardise: bool = False,
        *,
        rngs: nnx.Rngs,
    ) -> None:
        if size < FIELD:
            raise UserError(f"The CNN needs images of {FIELD} pixels or more, not {size}.")
        self.cells = (size - FIELD) // STRIDE + 1
        self.conv_dropout, self.dense_dropout = conv_dropout, dense_dropout
        self.standardise = standardise
        self.platform = devices.platform()
        keras_default: dict[str, Any] = {"kernel_init": nnx.initializers.glorot_uniform()}
        self.convs = nnx.List(
            nnx.Conv(*pair, (3, 3), padding="VALID", rngs=rngs, **keras_default)
            for pair in itertools.pairwise(CHANNELS)
        )
        self.denses = nnx.List(
            nnx.Linear(*pair, rngs=rngs, **keras_default)
            for pair in itertools.pairwise((self.cells**2 * CHANNELS[-1], *HIDDEN, n_classes))
        )

    def __call__(
        self, images: Float[Array, "image size size"], key: Array | None = None
    ) -> Float[Array, "image class"]:
        if key is None:
            return self.head(self.trunk(images))["logits"]
        seeds = draw_seeds(key, len(images), len(self.convs) + len(HIDDEN))
        maps = self.trunk(images, seeds[:, : len(self.convs)])
        return self.head(maps, seeds[:, len(self.convs) :])["logits"]

    def trunk(
        self, images: Float[Array, "image size size"], seeds: Array | None = None
    ) -> Float[Array, "image cell cell channel"]:
        # Pooling drops odd rows and columns, so the last pixels never reach the output.
        seen = FIELD + STRIDE * (self.cells - 1)
        x = images[:, :seen, :seen].astype(jnp.float32) / 255
        if self.standardise:
            x = jax.nn.standardize(x, axis=(1, 2), epsilon=1e-4)
        rate = 0.0 if seeds is None else self.conv_dropout
        kernels: list[Any] = [conv.kernel[...] for conv in self.convs]
        biases = [conv.bias[...] for conv in self.convs]  # type: ignore[index]

        def blocks(layers: Any, convolvers: Any, x: Array, seeds: Array | None) -> Array:
            for i, ((kernel, bias), convolve) in enumerate(zip(layers, convolvers, strict=True)):
                seed = None if seeds is None else seeds[..., i, :]
                x = relu_pool_dropout(convolve(x, kernel), bias, seed, rate)
            return x

        if self.platform == "cpu":
            kernels[1:] = map(winograd.transform_kernel, kernels[1:])
            convolvers = [convolution.of_pixels, winograd.convolve, winograd.convolve]
            return devices.map_images(
                lambda layers, image: blocks(layers, convolvers, *image),
                list(zip(kernels, biases, strict=True)),
                (x, seeds),
            )
        # Only training gives up precision for speed, so that predictions match a CPU's.
        dtype = jnp.float32 if seeds is None else jnp.bfloat16
        layers, x = jax.tree.map(
            lambda array: array.astype(dtype), (list(zip(kernels, biases, strict=True)), x)
        )
        return blocks(layers, [convolution.direct] * len(kernels), x[..., None], seeds)

    def head(
        self, maps: Float[Array, "image cell cell channel"], seeds: Array | None = None
    ) -> dict[str, Array]:
        """The logits, and the features at each of `TAPS`."""
        x = flat = maps.reshape(len(maps), -1)
        first, second, last = self.denses
        hidden: list[Any] = [functools.partial(wide_linear, first), second]
        for i, layer in enumerate(hidden):
            drive = layer(x)
            x = dropout(nnx.relu(drive), None if seeds is None else seeds[:, i], self.dense_dropout)
        # The tap has x's values and the drive's gradient. A classifier may decide by a feature
        # being off, and a map must then show what turned it off, which ReLU's gradient hides.
        dense = jax.lax.stop_gradient(x) + (drive - jax.lax.stop_gradient(drive))
        return {"conv": flat, "dense": dense, "logits": last(x)}

    def cell_centres(self) -> Float[np.ndarray, " cell"]:
        """The pixel on which each row or column of the trunk's output is centred."""
        return (FIELD - 1) / 2 + STRIDE * np.arange(self.cells)

    def tap_widths(self) -> dict[str, int]:
        return {"dense": HIDDEN[-1], "conv": self.cells**2 * CHANNELS[-1]}
