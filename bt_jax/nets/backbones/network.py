"""What all backbones have in common: a trunk, pooled features, and a softmax head."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from bt_jax.core import devices
from bt_jax.nets.backbones.convnet import ConvNet
from bt_jax.nets.dinov2 import PATCH, Dinov2

Body = ConvNet | Dinov2
# The cells of a square grid, row by row. In DINOv2, the class token comes before them.
Activations = Float[Array, "image place channel"]


class Fixed(nnx.Variable):
    """A weight that training leaves alone."""


class Backbone(nnx.Module):
    """Its trunk ends where Grad-CAM looks: at a CNN's last map, or before DINOv2's last block."""

    def __init__(self, body: Body) -> None:
        self.body = body

    def trunk(self, images: Float[Array, "image size size"]) -> Activations:
        if isinstance(body := self.body, Dinov2):
            return body.advance(body.embed(images), 0, body.depth - 1)
        return jax.lax.collapse(body(images), 1, 3)

    def features(self, activations: Activations) -> Float[Array, "image feature"]:
        if not isinstance(body := self.body, Dinov2):
            return activations.mean(1)
        tokens = body.normalise(body.advance(activations, body.depth - 1, body.depth))
        return jnp.hstack([tokens[:, 1:].mean(1), tokens[:, 0]])

    @property
    def kernels(self) -> list[nnx.Param]:
        """The weights that are multiplied in the type `body.products`."""
        if isinstance(body := self.body, Dinov2):
            return [kernel for block in body.blocks for kernel in block.kernels]
        pairs = zip(body.steps, body.weights, strict=True)
        return [weights[0] for step, weights in pairs if step.is_product]

    @property
    def width(self) -> int:
        return self.body.width * (2 if isinstance(self.body, Dinov2) else 1)

    def cell_centres(self, cells: int) -> Float[np.ndarray, " cell"]:
        """The pixel on which each row or column of cells is centred."""
        if isinstance(self.body, Dinov2):
            return (PATCH - 1) / 2 + PATCH * np.arange(cells)
        return self.body.cell_centres(cells)

    def keep_trainable(self, share: float) -> None:
        """Fixes all but the last `share` of the blocks, and what follows them."""
        blocks = list(self.body.blocks)
        n_fixed = len(blocks) - math.ceil(share * len(blocks))
        for _, part in [pair for block in blocks[:n_fixed] for pair in nnx.iter_graph(block)]:
            if isinstance(part, nnx.List):
                for i, weight in enumerate(list(part)):
                    if isinstance(weight, nnx.Param):
                        part[i] = Fixed(weight.get_value())
        if n_fixed and isinstance(self.body, Dinov2):
            for name in ("patch", "offsets"):
                setattr(self.body, name, Fixed(getattr(self.body, name).get_value()))


class Head(nnx.Module):
    """Softmax regression on features, standardised by `examples`. It takes NumPy arrays too."""

    def __init__(self, examples: Float[np.ndarray, "image feature"], n_classes: int) -> None:
        variance = examples.var(0, dtype=float)
        # Without the floor, a channel that is nearly always off would become enormous.
        scale = np.sqrt(variance + 0.1 * variance.mean() + 1e-30)
        self.mean = Fixed(examples.mean(0, dtype=float).astype(np.float32))
        self.scale = Fixed(scale.astype(np.float32))
        self.kernel = nnx.Param(np.zeros((len(scale), n_classes), np.float32))
        self.bias = nnx.Param(np.zeros(n_classes, np.float32))

    def __call__(self, features: Any, key: Array | None = None) -> Any:
        return (features - self.mean.get_value()) @ self.slopes + self.bias.get_value()

    @property
    def slopes(self) -> Float[Array, "feature class"]:
        return self.kernel.get_value() / self.scale.get_value()[:, None]


class Classifier(nnx.Module):
    def __init__(self, backbone: Backbone, head: Head) -> None:
        self.backbone, self.head = backbone, head

    def __call__(self, images: Float[Array, "image size size"], key: Array) -> Array:
        activations = devices.map_shares(Backbone.trunk, self.backbone, images)
        return self.head(self.backbone.features(activations))
