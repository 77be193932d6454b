"""Paper A's network: three convolutional blocks and three dense layers."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from bt_jax.core import devices
from bt_jax.core.affine import Affine
from bt_jax.core.errors import UserError
from bt_jax.core.process import has_bfloat16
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
    CPU_BATCH = 256  # In inference. The dense matrix is read once for each batch.

    def __init__(
        self,
        n_classes: int,
        size: int = 128,
        conv_dropout: float = 0.3,
        dense_dropout: float = 0.5,
        standardise: bool = False,
        *,
        seed: int,
    ) -> None:
        if size < FIELD:
            raise UserError(f"The CNN needs images of {FIELD} pixels or more, not {size}.")
        self.cells = (size - FIELD) // STRIDE + 1
        self.conv_dropout, self.dense_dropout = conv_dropout, dense_dropout
        self.standardise = standardise
        self.platform = devices.platform()
        rng = np.random.default_rng(seed)
        self.convs = nnx.List(Affine((3, 3, *pair), rng) for pair in itertools.pairwise(CHANNELS))
        self.denses = nnx.List(
            Affine(pair, rng)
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
        images = images[:, :seen, :seen]
        layers: list[Any] = [(conv.kernel[...], conv.bias[...]) for conv in self.convs]
        # Only training gives up precision for speed, so that all machines predict alike.
        is_rounded = seeds is not None and (self.platform != "cpu" or has_bfloat16())
        dtype = jnp.bfloat16 if is_rounded else jnp.float32
        if self.platform != "cpu":
            layers, x = jax.tree.map(lambda a: a.astype(dtype), (layers, self._scaled(images)))
            return self._blocks([convolution.direct] * len(layers), layers, x[..., None], seeds)

        def of_one(layers: Any, image: Array, seeds: Array | None = None) -> Array:
            convolvers = [convolution.of_pixels, winograd.convolve, winograd.convolve]
            return self._blocks(convolvers, layers, self._scaled(image), seeds)

        layers[1:] = [
            (winograd.transform_kernel(kernel, dtype), bias) for kernel, bias in layers[1:]
        ]
        if seeds is None:
            return devices.map_new_images(of_one, layers, images)
        return devices.map_images(lambda own, pair: of_one(own, *pair), layers, (images, seeds))

    def head(
        self, maps: Float[Array, "image cell cell channel"], seeds: Array | None = None
    ) -> dict[str, Array]:
        """The logits, the features at each of `TAPS`, and the first dense layer's "drive"."""
        flat, first = maps.reshape(len(maps), -1), self.denses[0]
        return self._taps(flat, first(flat) if seeds is None else wide_linear(first, flat), seeds)

    def nudged_head(self, maps: Array, drive: Array, nudge: Array) -> dict[str, Array]:
        """`head(maps + nudge)`, to differentiate at a nudge of 0, given that head's "drive".

        The first layer is nearly all of the head's work, and here it is not done again. A nudge
        that all cells share meets the kernel's sum over them, so its gradient is cheap too.
        """
        kernel = self.denses[0].kernel[...].reshape(*maps.shape[1:], -1)
        drive += _gradient_only(jnp.einsum("nhwc,hwck->nk", nudge, kernel))
        return self._taps((maps + nudge).reshape(len(maps), -1), drive, None)

    def cell_centres(self) -> Float[np.ndarray, " cell"]:
        """The pixel on which each row or column of the trunk's output is centred."""
        return (FIELD - 1) / 2 + STRIDE * np.arange(self.cells)

    def tap_widths(self) -> dict[str, int]:
        return {"dense": HIDDEN[-1], "conv": self.cells**2 * CHANNELS[-1]}

    def _taps(self, flat: Array, drive: Array, seeds: Array | None) -> dict[str, Array]:
        def activate(x: Array, i: int) -> Array:
            return dropout(nnx.relu(x), None if seeds is None else seeds[:, i], self.dense_dropout)

        _, second, last = self.denses
        second_drive = second(activate(drive, 0))
        x = activate(second_drive, 1)
        # The tap has x's values and its drive's gradient. A classifier may decide by a feature
        # being off, and a map must then show what turned it off, which ReLU's gradient hides.
        dense = jax.lax.stop_gradient(x) + _gradient_only(second_drive)
        return {"conv": flat, "drive": drive, "dense": dense, "logits": last(x)}

    def _scaled(self, images: Array) -> Array:
        x = images.astype(jnp.float32) / 255
        return jax.nn.standardize(x, axis=(-2, -1), epsilon=1e-4) if self.standardise else x

    def _blocks(self, convolvers: Any, layers: Any, x: Array, seeds: Array | None) -> Array:
        for i, (convolve, (kernel, bias)) in enumerate(zip(convolvers, layers, strict=True)):
            seed, rate = (None, 0.0) if seeds is None else (seeds[..., i, :], self.conv_dropout)
            x = relu_pool_dropout(convolve(x, kernel), bias, seed, rate)
        return x


@jax.custom_jvp
def _gradient_only(x: Array) -> Array:
    """Zeros with the gradient of `x`, which itself need never be computed."""
    return jnp.zeros_like(x)


_gradient_only.defjvps(lambda tangent, zeros, x: tangent)
