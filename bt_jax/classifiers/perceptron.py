"""The Flax network that `Ann` trains. It lies apart, so that prediction need not import Flax."""

import numpy as np
from flax import nnx
from jaxtyping import Array

from bt_jax.core.affine import Affine


class Perceptron(nnx.Module):
    def __init__(self, shapes: list[tuple[int, int]], seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.layers = nnx.List(Affine(shape, rng) for shape in shapes)

    def __call__(self, x: Array, key: Array | None = None) -> Array:
        for depth, layer in enumerate(self.layers):
            x = layer(nnx.relu(x) if depth else x)
        return x

    def weights(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Each layer's kernel, and each layer's bias."""
        kernels = [np.array(layer.kernel[...]) for layer in self.layers]
        return kernels, [np.array(layer.bias[...]) for layer in self.layers]
