"""Runs any convolutional network that is given as a list of steps."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from bt_jax.nets.backbones import windows


class Step(NamedTuple):
    op: str  # A key of `_WINDOWED` or `_PLAIN`.
    inputs: tuple[int, ...] = ()  # 0 is the image, and n the result of the nth step.
    shape: tuple[int, ...] = ()  # Of its weights, or of a pool's window.
    stride: int = 1
    padded: bool = False

    @property
    def is_product(self) -> bool:
        """Whether it is a convolution, and not a depthwise one."""
        return self.op == "convolve" and self.shape[2] > 1


_WINDOWED: dict[str, Callable[..., Array]] = {
    "convolve": windows.convolve,
    "max_pool": windows.max_pool,
    "mean_pool": windows.mean_pool,
}
_PLAIN: dict[str, Callable[..., Array]] = {
    "add": jnp.add,
    "bias": jnp.add,
    "join": lambda *maps: jnp.concatenate(maps, axis=-1),
    "multiply": jnp.multiply,
    "norm": lambda x, scale, shift: x * scale + shift,  # Batch norm, with its statistics fixed.
    "relu": jax.nn.relu,
    "relu6": jax.nn.relu6,
    "sigmoid": jax.nn.sigmoid,
    "silu": jax.nn.silu,
    "squeeze": lambda x: x.mean((1, 2), keepdims=True),
}
_WEIGHT_COUNTS = {"bias": 1, "convolve": 1, "norm": 2}


class ConvNet(nnx.Module):
    """Takes grey images from 0 to 255. Its weights start at zero.

    `colours` are the means and deviations of the three channels that it was trained on.
    `products` is the type that convolutions multiply in, apart from depthwise ones.
    """

    def __init__(
        self,
        steps: Sequence[Sequence[Any]],
        colours: Sequence[Sequence[float]],
        products: str = "float32",
    ) -> None:
        self.steps = tuple(
            Step(op, tuple(inputs), tuple(shape), *rest) for op, inputs, shape, *rest in steps
        )
        self.colours, self.products = tuple(map(tuple, colours)), products
        self.weights = nnx.List(
            nnx.List(
                nnx.Param(np.zeros(step.shape, np.float32))
                for _ in range(_WEIGHT_COUNTS.get(step.op, 0))
            )
            for step in self.steps
        )

    def __call__(self, images: Float[Array, "image h w"]) -> windows.Maps:
        results = [self.embed(images)]
        for _ in self.steps:
            results.append(self.next_result(results))
        return results[-1]

    def embed(self, images: Float[Array, "image h w"]) -> windows.Maps:
        means, deviations = np.array(self.colours, np.float32)
        return (images[..., None].astype(jnp.float32) / 255 - means) / deviations

    def next_result(self, results: Sequence[windows.Maps]) -> windows.Maps:
        """Takes one more step, given the embedded images and the result of each step so far."""
        step, weights = self.steps[len(results) - 1], self.weights[len(results) - 1]
        dtype = self.products if step.is_product else "float32"
        arrays = [results[i].astype(jnp.float32) for i in step.inputs]
        arrays += [jnp.asarray(one.get_value(), dtype) for one in weights]
        if step.op in _PLAIN:
            return _PLAIN[step.op](*arrays)
        window = [] if weights else [step.shape]
        return _WINDOWED[step.op](*arrays, *window, step.stride, step.padded)

    @property
    def settings(self) -> dict[str, Any]:
        return {"steps": self.steps, "colours": self.colours, "products": self.products}

    @property
    def blocks(self) -> list[list[nnx.List]]:
        """The weights, from first to last. Each block ends where the next convolution begins."""
        starts = [i for i, step in enumerate(self.steps) if step.op == "convolve"]
        return [list(self.weights)[a:b] for a, b in itertools.pairwise([*starts, len(self.steps)])]

    @property
    def width(self) -> int:
        channels = [len(self.colours[0])]
        for step in self.steps:
            given = [channels[i] for i in step.inputs]
            kept = sum(given) if step.op == "join" else given[0]
            channels.append(step.shape[-1] if step.op == "convolve" else kept)
        return channels[-1]

    def cell_centres(self, cells: int) -> Float[np.ndarray, " cell"]:
        """The pixel on which each row or column of the output is centred."""
        centres, place = np.arange(cells, dtype=float), len(self.steps)
        while place:  # Branches are aligned, so any one route back to the image will do.
            step = self.steps[place - 1]
            if step.op in _WINDOWED:
                centres = centres * step.stride + (0 if step.padded else (step.shape[0] - 1) / 2)
            place = step.inputs[0]
        return centres
