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
    """

    def __init__(self, steps: Sequence[Sequence[Any]], colours: Sequence[Sequence[float]]) -> None:
        self.steps = tuple(
            Step(op, tuple(inputs), tuple(shape), *rest) for op, inputs, shape, *rest in steps
        )
        self.colours = tuple(map(tuple, colours))
        self.weights = nnx.List(
            nnx.List(
                nnx.Param(np.zeros(step.shape, np.float32))
                for _ in range(_WEIGHT_COUNTS.get(step.op, 0))
            )
            for step in self.steps
        )

    def __call__(self, images: Float[Array, "image h w"]) -> windows.Maps:
        means, deviations = np.array(self.colours, np.float32)
        results = [(images[..., None].astype(jnp.float32) / 255 - means) / deviations]
        for step, weights in zip(self.steps, self.weights, strict=True):
            arrays = [results[i] for i in step.inputs] + [one.get_value() for one in weights]
            if step.op in _WINDOWED:
                window = [] if weights else [step.shape]
                results.append(_WINDOWED[step.op](*arrays, *window, step.stride, step.padded))
            else:
                results.append(_PLAIN[step.op](*arrays))
        return results[-1]

    @property
    def settings(self) -> dict[str, Any]:
        return {"steps": self.steps, "colours": self.colours}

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
