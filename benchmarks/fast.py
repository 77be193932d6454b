"""The recipe of configs/fast.py. Both sides augment, and train the same network with Muon."""

import statistics
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.frameworks import peer_precisions, time_peer
from benchmarks.timing import Timing, skipped
from bt_jax.core import devices
from bt_jax.core.training import train
from bt_jax.data.augmentation import Augmentation
from bt_jax.data.feeding import Plan, device_feed
from bt_jax.data.phantoms import draw_slices
from bt_jax.nets.residual_cnn import ResidualCNN, objective


def run(quick: bool) -> Iterator[Timing]:
    if missing := skipped("The fast recipe", "bt_jax", "ml_collections"):
        yield missing
        return
    from bt_jax.pipeline.extractors.learning import recipe_of
    from configs.fast import get_config

    config = get_config()
    size, batch_size = config.cnn.size, config.train.batch_size
    augmentation, recipe = Augmentation(**config.augment), replace(recipe_of(config), epochs=4)
    n = batch_size if quick else 5120 if devices.platform() == "gpu" else 4096
    images, labels = draw_slices(n, size, 0)
    work = f"The fast recipe, an epoch of {n:,} images"
    feed = device_feed(Plan(images, labels, augmentation, batch_size, seed=0))
    history = train(ResidualCNN(4, size, seed=0), feed, recipe, seed=0, objective=objective)
    first, *rest = (epoch["seconds"] for epoch in history)
    typical = statistics.median(rest)
    yield Timing(work, "bt_jax, bf16", typical, compile_seconds=max(first - typical, 0), items=n)

    data = (images, labels, *augmentation.draw(np.random.default_rng(0), n, size), batch_size)
    compiled = (False,) if quick else (False, True)
    yield from time_peer(
        work,
        "PyTorch",
        "epoch",
        data,
        compiled,
        module="torch_residual",
        precisions=peer_precisions()[-1:],
    )
