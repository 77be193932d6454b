"""A layer's kernel and bias, started as Keras starts them."""

import math

import numpy as np
from flax import nnx
from jaxtyping import Array


class Affine(nnx.Module):
    """NumPy draws the weights, because JAX would compile its generator anew for each shape."""

    def __init__(self, shape: tuple[int, ...], rng: np.random.Generator) -> None:
        *window, inputs, outputs = shape
        limit = math.sqrt(6 / (math.prod(window) * (inputs + outputs)))  # Glorot's.
        self.kernel = nnx.Param((rng.random(shape, np.float32) - 0.5) * (2 * limit))
        self.bias = nnx.Param(np.zeros(outputs, np.float32))

    def __call__(self, x: Array) -> Array:
        return x @ self.kernel[...] + self.bias[...]
