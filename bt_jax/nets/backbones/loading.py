"""Builds a named backbone, with pretrained weights or, only if asked, with random ones."""

import json
import math
from pathlib import Path

import numpy as np
from flax import nnx

from bt_jax.core.store import Store, code_key, stage_key
from bt_jax.core.versions import installed_versions
from bt_jax.nets.backbones.catalogue import ARCHITECTURES, DINOV2
from bt_jax.nets.backbones.convnet import ConvNet, Step
from bt_jax.nets.backbones.definitions import read_steps
from bt_jax.nets.backbones.network import Backbone, Body
from bt_jax.nets.backbones.timm_files import load_timm
from bt_jax.nets.dinov2 import Dinov2, load_dinov2
from bt_jax.nets.weights import reading_weights, weights_folder

RANDOM = "random"


def load_backbone(
    name: str, size: int, weights: str | None, store: Store, seed: int, products: str
) -> Backbone:
    """`weights` is a folder, a name on Hugging Face, `RANDOM`, or None for the usual ones.

    `products` is the type to multiply in: "bfloat16", which is not for training, or "float32".
    """
    architecture = ARCHITECTURES[name]
    if weights == RANDOM:
        body = _untrained(name, size, store, seed)
    else:
        folder = weights_folder(weights or architecture.weights)
        steps = [] if name == DINOV2 else _steps(name, store)
        with reading_weights(folder, name, architecture.weights):
            if name == DINOV2:
                body = load_dinov2(folder, size)
            else:
                body = load_timm(folder, architecture, steps)
    body.products = products
    return Backbone(body)


def _steps(name: str, store: Store) -> list[Step]:
    """Kept in the store, because importing Keras takes seconds."""

    def build(folder: Path) -> None:
        (folder / "steps.json").write_text(json.dumps(read_steps(ARCHITECTURES[name].keras)))

    key = stage_key(name, installed_versions(["keras"]), code_key("nets/backbones"))
    return json.loads((store.folder("definitions", key, build) / "steps.json").read_text())


def _untrained(name: str, size: int, store: Store, seed: int) -> Body:
    """With He's initialisation."""
    body: Body
    if name == DINOV2:
        body = Dinov2(size, width=384, depth=12, heads=6, products="float32")
        scales: list[nnx.Param] = [body.scale]
    else:
        body = ConvNet(_steps(name, store), colours=[[0.5] * 3] * 2)
        pairs = zip(body.steps, body.weights, strict=True)
        scales = [weights[0] for step, weights in pairs if step.op == "norm"]
    for scale in scales:
        scale.set_value(np.ones(scale.shape, np.float32))
    rng = np.random.default_rng(seed)
    for _, weight in nnx.iter_graph(body):
        if isinstance(weight, nnx.Param) and weight.ndim > 1:
            deviation = math.sqrt(2 / math.prod(weight.shape[:-1]))
            weight.set_value(deviation * rng.standard_normal(weight.shape, np.float32))
    return body
