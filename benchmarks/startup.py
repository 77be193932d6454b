"""What a new process takes to answer: a prediction for one image, help, and a misspelt flag."""

import functools
from collections.abc import Iterator

from benchmarks.files import write_classes
from benchmarks.processes import COMMAND, run_python, scratch_folder, training_command
from benchmarks.timing import Timing, measure, skipped


def run(quick: bool) -> Iterator[Timing]:
    work = "Predicting one image in a new process"
    if missing := skipped(work, "bt_jax", "xgboost", "ml_collections"):
        yield missing
        return
    with scratch_folder() as folder:

        def time(work: str, by: str, *arguments: object, status: int = 0) -> Timing:
            call = functools.partial(run_python, arguments, folder / "cache", status)
            return measure(work, by, call, repeats=1 if quick else 5)

        yield time("--help", "bt_jax", *COMMAND, "--help")
        misspelt = training_command("cnn_xgb.py", folder / "run", {"train.epoch": 1})
        yield time("A misspelt setting", "bt_jax", *misspelt, status=1)

        data = write_classes(folder / "data", 128, 256)
        image = next(data.glob("*/*"))
        settings = {"data.path": data, "train.epochs": 1, "train.feed": "device"}
        run_python(training_command("cnn_xgb.py:paper", folder / "run", settings), folder / "other")
        yield time(work, "bt_jax", *COMMAND, "predict", f"--workdir={folder / 'run'}", image)
        if missing := skipped(work, "Keras", "tensorflow", "keras"):
            yield missing
            return
        script = ["-m", "benchmarks.peers.keras_predict", folder / "model.keras"]
        run_python(script, folder / "other")
        yield time(work, "Keras", *script, image)
