"""Every path that users call, at image sizes and a class count that nothing was tuned on.

Cold is a new process with an empty cache. For a command, warm is a new process with the cache that
the cold one left. In Python, it is a second call in the same process.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks.files import write_classes
from benchmarks.processes import COMMAND, run_python, scratch_folder, training_command
from benchmarks.timing import Timing, skipped

SIDE, CLASSES = 200, 5
_FEWEST_TO_LEARN = 64  # Images.
_SETTINGS = {"cnn.size": 112, "texture.size": 160, "train.epochs": 1}
_CONFIGS = ("cnn_xgb.py", "fast.py", "texture_igwo.py", "texture_igwo.py:paper")
_CALLS = {
    "model.predict_proba": "bt_jax.load(model).predict_proba(data)",
    "model.explain": "bt_jax.load(model).explain(data)",
    "texture.extract": "bt_jax.texture.extract(np.stack([np.array(Image.open(f)) for f in files]))",
}
_SCRIPT = """
import pathlib, sys, numpy as np, bt_jax
from PIL import Image

model, data, calls = sys.argv[1:]
files = sorted(pathlib.Path(data).glob("*/*"))
for _ in range(int(calls)):
    {}
    print("Called", flush=True)
"""


def run(quick: bool) -> Iterator[Timing]:
    return time_paths((1,) if quick else (1, 253, 7023), warm=not quick)


def time_paths(
    counts: Sequence[int], *, warm: bool, leave_out: Sequence[str] = ()
) -> Iterator[Timing]:
    if missing := skipped("Every path", "bt_jax", "tensorflow", "xgboost", "ml_collections"):
        yield missing
        return
    with scratch_folder() as home:
        model, seen = home / "model", write_classes(home / "seen", 512, SIDE, CLASSES, seed=1)
        run_python(
            training_command("cnn_xgb.py", model, _SETTINGS | {"data.path": seen}), home / "cache"
        )
        for n in counts:
            data = write_classes(home / str(n), n, SIDE, CLASSES)
            for name, arguments in _commands(model, data, n).items():
                if name not in leave_out:
                    yield from _time_command(f"{name}, {n:,} images", arguments, n, warm)
            for name, call in _CALLS.items():
                if name not in leave_out:
                    script = ["-c", _SCRIPT.format(call), model, data, 1 + warm]
                    yield from _time_call(f"{name}, {n:,} images", script, n)


def _commands(model: Path, data: Path, n: int) -> dict[str, Callable[[Path], list[object]]]:
    """Each command's arguments, given where it should write."""

    def using(name: str, *flags: str) -> Callable[[Path], list[object]]:
        return lambda output: [*COMMAND, name, data, *flags, f"--output={output}"]

    def training(config: str) -> Callable[[Path], list[object]]:
        return lambda to: [*training_command(config, to, _SETTINGS | {"data.path": data})]

    commands = {
        name: using(name, f"--workdir={model}") for name in ("predict", "explain", "evaluate")
    }
    if n >= _FEWEST_TO_LEARN:
        commands["audit"] = using("audit")
        commands |= {f"train {config}": training(config) for config in _CONFIGS}
    return commands


def _time_command(
    work: str, arguments: Callable[[Path], list[object]], n: int, warm: bool
) -> Iterator[Timing]:
    with scratch_folder() as folder:
        for state in ("cold", "warm")[: 1 + warm]:
            seconds, gigabytes, _ = run_python(arguments(folder / state), folder / "cache")
            yield Timing(work, f"bt_jax, {state}", seconds, items=n, note=f"{gigabytes:.1f} GB")


def _time_call(work: str, script: list[object], n: int) -> Iterator[Timing]:
    with scratch_folder() as cache:
        _, gigabytes, lines = run_python(script, cache)
    ends = [at for at, line in lines if line.startswith("Called")]
    for state, start, end in zip(("cold", "warm"), [0, *ends], ends, strict=False):
        yield Timing(work, f"bt_jax, {state}", end - start, items=n, note=f"{gigabytes:.1f} GB")
