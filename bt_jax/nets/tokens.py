"""A frozen DINOv2's tokens, a byte for each value, and a folder that remembers them."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Int8, UInt8

from bt_jax.core import devices
from bt_jax.core.atomic import atomic
from bt_jax.core.batching import map_batches
from bt_jax.core.store import stage_key
from bt_jax.nets import dinov2
from bt_jax.nets.dinov2 import Dinov2

STEPS_PER_DEVIATION = 20  # So a byte reaches 6 deviations, and only a few channels are clipped.


class Tokeniser:
    """Joins each token's standardised values after each of the blocks numbered in `layers`."""

    def __init__(self, backbone: Dinov2, layers: Sequence[int]) -> None:
        graph, kernels, rest = nnx.split(backbone, nnx.PathContains("kernels"), ...)  # type: ignore[misc]
        weights = (
            jax.tree.map(lambda kernel: kernel.astype(jnp.dtype(backbone.products)), kernels),
            rest,
        )
        self.shape = (1 + backbone.cells**2, len(layers) * backbone.width)
        self._weights = jax.device_put(weights, devices.sharded(None))
        self._run = _compile(graph, tuple(layers))

    def __call__(
        self, pictures: UInt8[np.ndarray, "n size size"]
    ) -> Int8[np.ndarray, "n token channel"]:
        batch_size = 1 if devices.platform() == "cpu" else 64  # One picture fits a core's cache.
        return map_batches(functools.partial(self._run, self._weights), pictures, batch_size)

    @staticmethod
    def code_key() -> str:
        """A digest of the code that makes tokens, which are too dear to lose to other edits."""
        return stage_key(Path(__file__).read_text(), Path(dinov2.__file__).read_text())


class TokenBank:
    """A file for each picture, named by its content. Folds and runs then pay for it once."""

    def __init__(self, tokeniser: Tokeniser, folder: Path) -> None:
        self.tokeniser, self.folder = tokeniser, folder

    def __call__(self, pictures: np.ndarray) -> Int8[np.ndarray, "n token channel"]:
        return self.read(self.deposit(pictures))

    def deposit(self, pictures: np.ndarray) -> list[str]:
        """Computes the tokens that are missing, and gives the names by which to `read` all."""
        names = [hashlib.sha256(one.tobytes()).hexdigest()[:32] for one in pictures]
        missing = {name: i for i, name in enumerate(names) if not self.has(name)}
        if missing:
            for name, tokens in zip(
                missing, self.tokeniser(pictures[list(missing.values())]), strict=True
            ):
                with atomic(self._file(name)) as draft:
                    draft.write_bytes(tokens.data)
        return names

    def has(self, name: str) -> bool:
        return self._file(name).exists()

    def read(self, names: Sequence[str] | np.ndarray) -> Int8[np.ndarray, "n token channel"]:
        tokens = [np.fromfile(self._file(name), np.int8) for name in names]
        return np.reshape(tokens, (len(names), *self.tokeniser.shape))

    def _file(self, name: str) -> Path:
        return self.folder / name[:2] / name


@functools.lru_cache(maxsize=4)
def _compile(graph: nnx.GraphDef, layers: tuple[int, ...]) -> Callable[..., Array]:
    def run(weights: Any, pictures: Array) -> Array:
        backbone = nnx.merge(graph, *weights)
        tokens, kept = backbone.embed(pictures), []
        for start, stop in zip((0, *layers), layers, strict=False):
            tokens = backbone.advance(tokens, start, stop)
            steps = jnp.round(STEPS_PER_DEVIATION * jax.nn.standardize(tokens))
            kept.append(steps.clip(-127, 127).astype(jnp.int8))
        return jnp.concatenate(kept, axis=-1)

    return devices.jit(run)
