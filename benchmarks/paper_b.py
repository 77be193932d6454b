"""Paper B's whole job with its printed settings, cold, from JPEG files to LIME of each test."""

import functools
from collections.abc import Iterator
from pathlib import Path

from benchmarks.files import write_classes
from benchmarks.processes import run_python, scratch_folder, training_command
from benchmarks.timing import Timing, in_turns, skipped

_SPLITS = {"published": ("one split", 7), "folds": ("five folds", 3)}  # And their turns.
_TRAIN_AND_EXPLAIN = """
import csv, sys
import bt_jax, bt_jax.main

workdir, *flags = sys.argv[1:]
assert bt_jax.main.main(flags) == 0
tested = [row["path"] for row in csv.DictReader(open(f"{workdir}/predictions.csv"))]
print("Explained", len(bt_jax.load(workdir).explain(tested)))
"""


def run(quick: bool) -> Iterator[Timing]:
    n = 64 if quick else 253
    for split, (words, turns) in list(_SPLITS.items())[: 1 if quick else None]:
        work = f"Paper B's job, {n} files, {words}"
        if missing := skipped(work, "bt_jax", "lime", "xgboost", "ml_collections"):
            yield missing
            continue
        with scratch_folder() as folder:
            data = write_classes(folder / "data", n, 300, classes=2)
            yield from in_turns(functools.partial(_turn, work, data, split), 1 if quick else turns)


def _turn(work: str, data: Path, split: str, number: int) -> Iterator[Timing]:
    yield Timing(work, "bt_jax", _ours(data, split))
    for style in ("tuned", "usual")[: 1 if number else None]:
        peer = ["-m", "benchmarks.peers.sklearn_job", data, split, style]
        yield Timing(work, f"scikit-learn and lime, {style}", run_python(peer, data.parent).seconds)


def _ours(data: Path, split: str) -> float:
    with scratch_folder() as folder:
        settings = {"data.path": data, "data.split": split}
        flags = training_command("texture_igwo.py:paper", folder / "run", settings)[2:]
        return run_python(
            ["-c", _TRAIN_AND_EXPLAIN, folder / "run", *flags], folder / "cache"
        ).seconds
