"""Whole epochs of paper A's network, batch 32, each with its validation.

Ours also augments, and writes a checkpoint. The peers get ready-made batches, and write none.
"""

import json
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.frameworks import FRAMEWORKS, time_peer
from benchmarks.processes import run_python, scratch_folder, training_command
from benchmarks.timing import Timing, in_turns, measure, skipped
from bt_jax.core import devices
from bt_jax.core.feeds import Feed
from bt_jax.core.training import Recipe, train
from bt_jax.data.augmentation import Augmentation
from bt_jax.data.feeding import Plan, device_feed
from bt_jax.data.phantoms import draw_slices
from bt_jax.nets.inference import Inference
from bt_jax.nets.paper_cnn import PaperCNN


def run(quick: bool) -> Iterator[Timing]:
    on_gpu = devices.platform() == "gpu"
    n = 64 if quick else 4096 if on_gpu else 2048  # Validation then fills whole batches.
    work = f"Training, an epoch of {n:,} images"
    images, labels = draw_slices(n, 128, 0)

    def turn(_: int) -> Iterator[Timing]:
        for feed, packages in (("tf.data", ["tensorflow"]), ("device", [])):
            by = f"bt_jax, the command, {feed} feed"
            missing = skipped(work, by, "ml_collections", "xgboost", *packages)
            yield missing or _command(work, by, feed, n, epochs=2 if quick else 6 if on_gpu else 4)
        if on_gpu or quick:  # It runs on GPU hosts that lack the command's packages.
            yield _loop(work, images, labels, images[: n // 4])
        # On a CPU, both peers are slower compiled than not.
        for framework in FRAMEWORKS:
            data = (images, labels, images[: n // 4])
            yield from time_peer(work, framework, "epoch", data, compiled=(on_gpu,), repeats=2)

    yield from in_turns(turn, 1 if quick or on_gpu else 3)
    if on_gpu:
        yield _fifty_epochs(*draw_slices(n if quick else 4570, 128, 0))


def _command(work: str, by: str, feed: str, n: int, epochs: int) -> Timing:
    """The median time between one epoch's line in the log and the next's."""
    settings = {
        "train.feed": feed,
        "train.epochs": epochs,
        "data.n_phantoms": 11 * n // 8,
        "data.test_fraction": 1 / 11,  # With a fifth of the rest to validate, n are left.
        "trust.conformal_groups": 0,  # So every validation row is read in every epoch.
    }
    with scratch_folder() as folder:
        command = training_command("cnn_xgb.py:paper", folder / "run", settings)
        lines = run_python(command, folder / "cache").lines
        metrics = json.loads((folder / "run" / "metrics.json").read_text())
    typical = float(np.median(np.diff([at for at, line in lines if line.startswith("Epoch")])))
    first, second = (epoch["seconds"] for epoch in metrics["history"][:2])
    seconds = typical * n / sum(metrics["split"]["sides"]["train"]["images"])
    return Timing(work, by, seconds=seconds, compile_seconds=max(first - second, 0), items=n)


def _feed(images: np.ndarray, labels: np.ndarray) -> Feed:
    paper = Augmentation(rotation=20, shift=0.2, shear=0.2, zoom=0.2, flip=True)
    return device_feed(Plan(images, labels, paper, batch_size=32, seed=0))


def _loop(work: str, images: np.ndarray, labels: np.ndarray, held_out: np.ndarray) -> Timing:
    network, ends = PaperCNN(4, seed=0), []

    def validate() -> dict[str, float]:
        Inference(network, ("logits",)).outputs(held_out)
        ends.append(time.perf_counter())
        return {}

    train(network, _feed(images, labels), Recipe(epochs=6), seed=0, validate=validate)
    seconds = float(np.median(np.diff(ends)))
    return Timing(work, "bt_jax, from Python, device feed", seconds, items=len(images))


def _fifty_epochs(images: np.ndarray, labels: np.ndarray) -> Timing:
    feed = _feed(images, labels)
    return measure(
        f"Training, 50 epochs of {len(images):,} images",
        "bt_jax, device feed",
        lambda: train(PaperCNN(4, seed=0), feed, Recipe(epochs=50), seed=0),
        items=50 * len(images),
        repeats=1,
    )
