"""Paper A's whole job with its printed settings, cold, from JPEG files to heat maps."""

from collections.abc import Iterator
from typing import Any

from benchmarks.files import write_classes
from benchmarks.processes import run_by_turns, scratch_folder, training_command
from benchmarks.timing import Timing, skipped


def run(quick: bool) -> Iterator[Timing]:
    n_training, n_testing, epochs = (64, 16, 1) if quick else (1280, 320, 50)
    work = f"Paper A's job, {n_training + n_testing:,} files, {epochs} epochs"
    if missing := skipped(work, "bt_jax", "tensorflow", "keras", "xgboost", "ml_collections"):
        yield missing
        return
    with scratch_folder() as folder:
        data = folder / "data"
        write_classes(data / "Training", n_training, 256)
        write_classes(data / "Testing", n_testing, 256, seed=1)
        settings = {"data.path": data, "data.split": "published", "train.epochs": epochs}
        sides: dict[str, list[Any]] = {
            "bt_jax": training_command("cnn_xgb.py:paper", folder / "ours", settings),
            "Keras, f32": ["-m", "benchmarks.peers.keras_job", data, folder / "peer", epochs],
        }
        times = run_by_turns(list(sides.values()), folder / "cache", cue="Epoch")
        for by, seconds in zip(sides, times, strict=True):
            yield Timing(work, by, seconds)
