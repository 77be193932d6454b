"""The Flax network that `Ann` trains. It lies apart, so that prediction need not import Flax."""

import math
from typing import Any

import numpy as np
from flax import nnx
from jaxtyping import Array

from bt_jax.core.affine import Affine
from bt_jax.core.arrays import library


class Perceptron(nnx.Module):
    """All weights lie in one vector, so that the optimiser's code is compiled only once."""

    def __init__(self, shapes: list[tuple[int, int]], seed: int) -> None:
        rng = np.random.default_rng(seed)
        layers = [Affine(shape, rng) for shape in shapes]
        parts = [part.get_value() for layer in layers for part in (layer.kernel, layer.bias)]
        self.shapes = tuple(part.shape for part in parts)
        self.vector = nnx.Param(np.concatenate([part.ravel() for part in parts]))

    def __call__(self, x: Array, key: Array | None = None) -> Array:
        for depth, (kernel, bias) in enumerate(zip(*self._layers(self.vector[...]), strict=True)):
            x = (nnx.relu(x) if depth else x) @ kernel + bias
        return x

    def weights(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Each layer's kernel, and each layer's bias."""
        return self._layers(np.array(self.vector[...]))

    def _layers(self, vector: Any) -> tuple[list[Any], list[Any]]:
        ends = np.cumsum([math.prod(shape) for shape in self.shapes])
        pieces = library(vector).split(vector, ends[:-1])
        parts = [piece.reshape(shape) for piece, shape in zip(pieces, self.shapes, strict=True)]
        return parts[::2], parts[1::2]
