"""DINOv2 (Oquab et al., 2023), read from the files that Hugging Face's transformers saves."""

import json
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from bt_jax.core.errors import UserError
from bt_jax.core.extras import require
from bt_jax.nets.bfloat16 import factor

PATCH = 14
_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])  # ImageNet's.


class Dinov2(nnx.Module):
    """Takes grey squares of `size` pixels, from 0 to 255. A token list starts with the class's.

    Its weights start at zero: get one from `load_dinov2`. `settings` builds another of its shape.
    """

    def __init__(self, size: int, width: int, depth: int, heads: int, products: str) -> None:
        self.size, self.width, self.depth, self.heads = size, width, depth, heads
        self.products = products  # The type that matrices are multiplied in. Sums are float32.
        self.cells = size // PATCH
        self.patch = nnx.Param(jnp.zeros((PATCH**2, width)))
        self.offsets = nnx.Param(jnp.zeros((1 + self.cells**2, width)))
        self.blocks = nnx.List(Block(width) for _ in range(depth))
        self.scale, self.bias = nnx.Param(jnp.zeros(width)), nnx.Param(jnp.zeros(width))

    @property
    def settings(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("size", "width", "depth", "heads", "products")
        }

    def embed(self, images: Float[Array, "image size size"]) -> Float[Array, "image token width"]:
        n, cells = len(images), self.cells
        x = images[:, : cells * PATCH, : cells * PATCH].astype(jnp.float32)
        x = x.reshape(n, cells, PATCH, cells, PATCH).swapaxes(2, 3).reshape(n, cells**2, -1)
        x = jnp.matmul(x, self.patch[...], precision="highest")
        return jnp.pad(x, ((0, 0), (1, 0), (0, 0))) + self.offsets[...]

    def advance(self, tokens: Array, start: int, stop: int) -> Float[Array, "image token width"]:
        """Takes tokens through the blocks from `start` up to `stop`."""
        for block in list(self.blocks)[start:stop]:
            tokens = block(tokens, self.heads, self.products)
        return tokens

    def normalise(self, tokens: Array) -> Array:
        return _standardise(tokens) * self.scale[...] + self.bias[...]


class Block(nnx.Module):
    """Its norms' scales and biases, and its layer scales, are folded into the matrices."""

    def __init__(self, width: int) -> None:
        shapes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
        self.kernels = nnx.List(nnx.Param(jnp.zeros(shape)) for shape in shapes)
        self.biases = nnx.List(nnx.Param(jnp.zeros(shape[1])) for shape in shapes)

    def __call__(self, tokens: Array, heads: int, products: str) -> Array:
        def multiply(a: Array, b: Array) -> Array:
            return jnp.matmul(factor(a, products), factor(b, products), preferred_element_type="f4")

        def linear(i: int, x: Array) -> Array:
            return multiply(x, self.kernels[i][...]) + self.biases[i][...]

        n, length, _ = tokens.shape
        x = tokens.reshape(n * length, -1)
        mixed = linear(0, _standardise(x)).reshape(n, length, 3, heads, -1)
        query, key, value = mixed.transpose(2, 0, 3, 1, 4)
        scores = multiply(query, key.mT) * query.shape[-1] ** -0.5
        weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
        attended = multiply(weights, value) / weights.sum(-1, keepdims=True)
        x += linear(1, attended.swapaxes(1, 2).reshape(x.shape))
        hidden = linear(2, _standardise(x))
        x += linear(3, hidden * (0.5 + 0.5 * jax.lax.erf(hidden * 0.5**0.5)))
        return x.reshape(tokens.shape)


def load_dinov2(
    folder: Path, size: int, products: str = "float32", depth: int | None = None
) -> Dinov2:
    """With `depth`, only that many blocks are kept."""
    config = json.loads((folder / "config.json").read_text())
    if config.get("model_type") != "dinov2" or config.get("use_swiglu_ffn"):
        raise UserError(f"{folder} does not hold DINOv2 small, base or large.")
    saved = require("safetensors.numpy", "pretrained").load_file(folder / "model.safetensors")
    width, heads, blocks = (
        config[name] for name in ("hidden_size", "num_attention_heads", "num_hidden_layers")
    )
    if (depth := depth or blocks) > blocks:
        raise UserError(f"Block {depth} was asked for, but the model in {folder} has {blocks}.")
    network = nnx.eval_shape(lambda: Dinov2(size, width, depth, heads, products))

    def param(array: np.ndarray) -> nnx.Param:
        return nnx.Param(np.ascontiguousarray(array, np.float32))

    # A grey image fills all three channels, so they fold into one, with ImageNet's scaling.
    kernel = saved["embeddings.patch_embeddings.projection.weight"].reshape(width, 3, -1)
    bias = saved["embeddings.patch_embeddings.projection.bias"] - kernel.sum(2) @ (
        _MEAN / _DEVIATION
    )
    first, *rest = saved["embeddings.position_embeddings"][0]
    side = round(len(rest) ** 0.5)
    resample = _bicubic(side, network.cells)
    places = np.einsum(
        "ay,bx,yxc->abc", resample, resample, np.reshape(rest, (side, side, -1)), optimize=True
    )
    first = first + saved["embeddings.cls_token"][0, 0]
    network.patch = param(np.einsum("kcp,c->pk", kernel, 1 / (255 * _DEVIATION)))
    network.offsets = param(np.vstack([first, places.reshape(-1, width) + bias]))
    network.scale, network.bias = param(saved["layernorm.weight"]), param(saved["layernorm.bias"])
    for i, block in enumerate(network.blocks):
        own = {name.removeprefix(f"encoder.layer.{i}."): array for name, array in saved.items()}
        attention = [f"attention.attention.{name}" for name in ("query", "key", "value")]
        layers = [
            _after_norm(own, "norm1", attention),
            _before_scale(own, "attention.output.dense", "layer_scale1"),
            _after_norm(own, "norm2", ["mlp.fc1"]),
            _before_scale(own, "mlp.fc2", "layer_scale2"),
        ]
        block.kernels = nnx.List(param(kernel) for kernel, _ in layers)
        block.biases = nnx.List(param(bias) for _, bias in layers)
    return network


def _after_norm(saved: dict, norm: str, layers: list[str]) -> tuple[np.ndarray, np.ndarray]:
    kernel = np.vstack([saved[f"{layer}.weight"] for layer in layers]).T
    bias = np.hstack([saved[f"{layer}.bias"] for layer in layers])
    return saved[f"{norm}.weight"][:, None] * kernel, saved[f"{norm}.bias"] @ kernel + bias


def _before_scale(saved: dict, layer: str, scale: str) -> tuple[np.ndarray, np.ndarray]:
    factors = saved[f"{scale}.lambda1"]
    return saved[f"{layer}.weight"].T * factors, saved[f"{layer}.bias"] * factors


def _bicubic(old: int, new: int) -> Float[np.ndarray, "new old"]:
    """PyTorch's bicubic resampling, whose kernel (a = -0.75) is not that of JAX or Pillow."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = np.abs(centres - taps)
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    return np.einsum("nt,nto->no", weights, np.eye(old)[taps.clip(0, old - 1)])


def _standardise(x: Array) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + 1e-6)
