"""Paper A's network after training, from and to host memory: logits, and classic Grad-CAM."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.frameworks import time_peer
from benchmarks.timing import Timing, fastest, measure
from bt_jax.core import devices
from bt_jax.data.phantoms import draw_slices
from bt_jax.explain.gradcam import grad_cam, spread_cells
from bt_jax.nets.inference import Inference
from bt_jax.nets.paper_cnn import PaperCNN


def run(quick: bool) -> Iterator[Timing]:
    on_gpu = devices.platform() == "gpu"
    n = 32 if quick else 8192 if on_gpu else 1000
    images, _ = draw_slices(n, 128, 0)
    network = PaperCNN(4, seed=0)
    inference = Inference(network, ("logits",))
    classic = functools.partial(grad_cam, average=True)

    def maps() -> np.ndarray:
        logits, kept = inference.run(images)
        targets = np.eye(4, dtype=np.float32)[logits.argmax(1)]
        cells = inference.through_head(classic, kept, targets)
        return spread_cells(cells, network.cell_centres(), 128)

    def peer(
        work: str, name: str, task: str, compiled: tuple[bool, ...], *more: bool, remark: str = ""
    ) -> Iterator[Timing]:
        """Each variant at its faster batch size."""
        tries = [
            [
                replace(one, note=one.note or f"batch {batch}")
                for one in time_peer(
                    work, name, task, (images, batch, *more), compiled, remark=remark
                )
            ]
            for batch in ((32,) if quick else (256,) if on_gpu else (32, 256))
        ]
        return map(fastest, zip(*tries, strict=True))

    both = (False,) if quick else (False, True)
    work = f"Inference, {n:,} images"
    yield measure(work, "bt_jax, f32", lambda: inference.outputs(images), items=n, repeats=5)
    yield from peer(work, "Keras", "inference", (on_gpu,))
    yield from peer(work, "PyTorch", "inference", both)
    work = f"Grad-CAM at 128 px, {n:,} images"
    yield measure(work, "bt_jax, f32", maps, items=n, repeats=5)
    for frozen, remark in ((False, "as documented"), (True, "weights frozen")):
        yield from peer(work, "pytorch-grad-cam", "maps", (False,), frozen, remark=remark)
    yield from peer(work, "PyTorch", "maps", both)
