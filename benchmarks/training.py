"""Paper A's network, batch 32. Ours augments as it trains; the peers get ready-made batches."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from flax import nnx

from benchmarks.peers import FRAMEWORKS, time_peer
from benchmarks.timing import Timing, measure, skipped
from bt_jax.core import devices
from bt_jax.core.training import Recipe, train
from bt_jax.data.augmentation import Augmentation
from bt_jax.data.feeding import Plan, device_feed
from bt_jax.data.phantoms import draw_slices
from bt_jax.nets.paper_cnn import PaperCNN

_CONFIG = Path(__file__).parents[1] / "configs" / "cnn_xgb.py"


def run(quick: bool) -> Iterator[Timing]:
    on_gpu = devices.platform() == "gpu"
    n = 64 if quick else 4608 if on_gpu else 1024
    work = f"Training, an epoch of {n:,} images"
    for feed, packages in (("tf.data", ["tensorflow"]), ("device", [])):
        by = f"bt_jax, the command, {feed} feed"
        missing = skipped(work, by, "ml_collections", "xgboost", *packages)
        yield missing or _command(work, by, feed, n, epochs=2 if quick else 5)
    images, labels = draw_slices(n, 128, 0)
    # On a CPU, both peers are slower compiled than not.
    for framework in FRAMEWORKS:
        yield from time_peer(work, framework, "epoch", (images, labels), compiled=(on_gpu,))
    if on_gpu:
        yield _fifty_epochs(images[:4570], labels[:4570])


def _command(work: str, by: str, feed: str, n: int, epochs: int) -> Timing:
    """The median epoch after the first, as the run itself records it."""
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "train.feed": feed,
            "train.epochs": epochs,
            "data.n_phantoms": 2 * n,
            "data.test_fraction": 0.375,  # With a fifth of the rest to validate, n are left.
        }
        command = [sys.executable, "-m", "bt_jax.main", f"--config={_CONFIG}:paper"]
        command += [f"--workdir={folder}/run", *(f"--config.{k}={v}" for k, v in settings.items())]
        environment = os.environ | {"BT_JAX_CACHE": f"{folder}/cache"}
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(result.stderr)
        metrics = json.loads(Path(folder, "run", "metrics.json").read_text())
    first, *rest = (epoch["seconds"] for epoch in metrics["history"])
    typical = statistics.median(rest)
    seconds = typical * n / sum(metrics["split"]["sides"]["train"]["images"])
    return Timing(work, by, seconds=seconds, compile_seconds=max(first - typical, 0), items=n)


def _fifty_epochs(images: np.ndarray, labels: np.ndarray) -> Timing:
    paper = Augmentation(rotation=20, shift=0.2, shear=0.2, zoom=0.2, flip=True)
    feed = device_feed(Plan(images, labels, paper, batch_size=32, seed=0))
    return measure(
        f"Training, 50 epochs of {len(images):,} images",
        "bt_jax, device feed",
        lambda: train(PaperCNN(4, rngs=nnx.Rngs(0)), feed, Recipe(epochs=50), seed=0),
        items=50 * len(images),
        repeats=1,
    )
