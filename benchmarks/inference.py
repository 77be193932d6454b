"""Paper A's network after training, from and to host memory: logits, and classic Grad-CAM."""

import functools
from collections.abc import Iterator

import numpy as np
from flax import nnx

from benchmarks.peers import time_peer
from benchmarks.timing import Timing, measure
from bt_jax.core import devices
from bt_jax.data.phantoms import draw_slices
from bt_jax.explain.gradcam import grad_cam
from bt_jax.nets.inference import Inference
from bt_jax.nets.paper_cnn import PaperCNN


def run(quick: bool) -> Iterator[Timing]:
    n = 32 if quick else 8192 if devices.platform() == "gpu" else 1024
    images, _ = draw_slices(n, 128, 0)
    inference = Inference(PaperCNN(4, rngs=nnx.Rngs(0)), ("logits",))
    classic = functools.partial(grad_cam, average=True)

    def maps() -> np.ndarray:
        logits, activations = inference.run(images)
        targets = np.eye(4, dtype=np.float32)[logits.argmax(1)]
        return inference.through_head(classic, activations, targets)

    both = (False,) if quick else (False, True)
    work = f"Inference, {n:,} images"
    yield measure(work, "bt_jax, f32", lambda: inference.outputs(images), items=n)
    yield from time_peer(work, "Keras", "inference", (images,), (devices.platform() == "gpu",))
    yield from time_peer(work, "PyTorch", "inference", (images,), both)
    work = f"Grad-CAM, {n:,} images"
    yield measure(work, "bt_jax, f32", maps, items=n)
    yield from time_peer(work, "PyTorch", "grad_cam", (images,), both)
