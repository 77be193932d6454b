"""Paper B's whole job with its printed settings, cold, from JPEG files to LIME of each test."""

from collections.abc import Iterator

from benchmarks.files import write_classes
from benchmarks.processes import run_python, scratch_folder, training_command
from benchmarks.timing import Timing, skipped

_SPLITS = {"published": "one split", "folds": "five folds"}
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
    for split, words in list(_SPLITS.items())[: 1 if quick else None]:
        work = f"Paper B's job, {n} files, {words}"
        if missing := skipped(work, "bt_jax", "lime", "xgboost", "ml_collections"):
            yield missing
            continue
        with scratch_folder() as folder:
            data, workdir = write_classes(folder / "data", n, 300, classes=2), folder / "run"
            settings = {"data.path": data, "data.split": split}
            flags = training_command("texture_igwo.py:paper", workdir, settings)[2:]
            ours = ["-c", _TRAIN_AND_EXPLAIN, workdir, *flags]
            yield Timing(work, "bt_jax", run_python(ours, folder / "cache").seconds)
            for style in ("tuned", "usual"):
                peer = ["-m", "benchmarks.peers.sklearn_job", data, split, style]
                yield Timing(
                    work, f"scikit-learn and lime, {style}", run_python(peer, folder).seconds
                )
