"""The recipe of configs/fast.py. Both sides augment, and train the same network with Muon."""

import statistics
from collections.abc import Iterator

import numpy as np

from benchmarks.frameworks import time_peer
from benchmarks.timing import Timing
from bt_jax.core import devices
from bt_jax.core.training import Recipe, train
from bt_jax.data.augmentation import Augmentation
from bt_jax.data.feeding import Plan, device_feed
from bt_jax.data.phantoms import draw_slices
from bt_jax.nets.residual_cnn import ResidualCNN, objective

SIZE, BATCH_SIZE = 128, 64
AUGMENTATION = Augmentation(
    rotation=12, shift=0.08, zoom=0.28, flip=True, contrast=0.5, graded=True
)
RECIPE = Recipe(4, 4e-3, "one_cycle", weight_decay=0.45, label_smoothing=0.1, optimiser="muon")


def run(quick: bool) -> Iterator[Timing]:
    n = BATCH_SIZE if quick else 5120 if devices.platform() == "gpu" else 4096
    images, labels = draw_slices(n, SIZE, 0)
    work = f"The fast recipe, an epoch of {n:,} images"
    feed = device_feed(Plan(images, labels, AUGMENTATION, BATCH_SIZE, seed=0))
    history = train(ResidualCNN(4, SIZE, seed=0), feed, RECIPE, seed=0, objective=objective)
    first, *rest = (epoch["seconds"] for epoch in history)
    typical = statistics.median(rest)
    yield Timing(work, "bt_jax, bf16", typical, compile_seconds=max(first - typical, 0), items=n)

    data = (images, labels, *AUGMENTATION.draw(np.random.default_rng(0), n, SIZE), BATCH_SIZE)
    compiled = (False,) if quick else (False, True)
    yield from time_peer(
        work, "PyTorch", "epoch", data, compiled, module="torch_residual", precisions=("bf16",)
    )
