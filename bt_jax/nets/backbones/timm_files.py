"""Puts the weights that timm saves into a network's steps."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bt_jax.core.errors import UserError
from bt_jax.core.extras import require
from bt_jax.nets.backbones.catalogue import Architecture
from bt_jax.nets.backbones.convnet import ConvNet, Step

# Layers of one shape are handed out in the order of their names. With these changes, that is the
# order of the steps.
_RESPELLINGS = {
    r"^bn1$|norm0": "a",  # A stem's norm comes first.
    r"downsample": "a",  # So does ResNet's shortcut.
    r"transition(\d)": r"denseblock\1.z",
    r"branch5x5": "branch2x2",  # In Inception, it comes between 1 × 1 and 3 × 3.
}
_CLASSIFIERS = ("AuxLogits", "classifier", "fc", "head", "pre_logits")


def load_timm(folder: Path, architecture: Architecture, steps: Sequence[Step]) -> ConvNet:
    config = json.loads((folder / "config.json").read_text())
    if config.get("architecture") != architecture.timm:
        found = config.get("architecture") or config.get("model_type")
        raise UserError(
            f"{folder} holds {found!r}, not timm's {architecture.timm!r}. "
            f"Give weights like those of {architecture.weights}."
        )
    saved = require("safetensors.numpy", "pretrained").load_file(folder / "model.safetensors")
    layers: dict[tuple[int, ...], deque[str]] = defaultdict(deque)
    names = [name.removesuffix(".weight") for name in saved if name.endswith(".weight")]
    for name in sorted(names, key=_order):
        if not name.startswith(_CLASSIFIERS):
            layers[saved[f"{name}.weight"].shape].append(name)

    network = ConvNet(steps, [config["pretrained_cfg"][key] for key in ("mean", "std")])
    for step, weights in zip(network.steps, network.weights, strict=True):
        if step.op == "bias":  # Of the convolution just before, if timm's has one.
            arrays = [saved.get(f"{name}.bias", np.zeros(step.shape))]
        elif step.op == "norm":
            name = layers[step.shape].popleft()
            variance = saved[f"{name}.running_var"].astype(np.float32)
            scale = saved[f"{name}.weight"] / np.sqrt(variance + architecture.epsilon)
            arrays = [scale, saved[f"{name}.bias"] - saved[f"{name}.running_mean"] * scale]
        elif weights:
            height, width, channels, filters = step.shape
            name = layers[filters, channels, height, width].popleft()
            arrays = [saved[f"{name}.weight"].transpose(2, 3, 1, 0)]
        else:
            continue
        for weight, array in zip(weights, arrays, strict=True):
            weight.set_value(np.ascontiguousarray(array, np.float32))
    if spare := [name for left in layers.values() for name in left]:
        raise ValueError(f"there is no place for {spare[0]}")
    return network


def _order(name: str) -> str:
    for pattern, spelling in _RESPELLINGS.items():
        name = re.sub(pattern, spelling, name)
    return re.sub(r"\d+", lambda digits: digits[0].zfill(3), name)
