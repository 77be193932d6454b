"""Times work that runs in a process of its own, from its start to its exit."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
COMMAND = ("-m", "bt_jax.main")


class Finished(NamedTuple):
    seconds: float
    # The most memory that it, or any one of its children, held. Linux counts from the benchmark's
    # own, which other benchmarks in the same process will have raised.
    gigabytes: float
    lines: list[tuple[float, str]]  # What it printed, and how many seconds after its start.


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def run_python(arguments: Sequence[object], cache: Path, status: int = 0) -> Finished:
    """`cache` holds bt_jax's stages and compiled code, so an empty one makes a cold start."""
    environment = os.environ | {"BT_JAX_CACHE": str(cache)}
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    with subprocess.Popen(
        command,
        cwd=ROOT,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        lines = [(time.perf_counter() - start, line) for line in process.stdout or ()]
        _, outcome, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(outcome) != status:
        raise RuntimeError(f"{command} failed:\n{''.join(line for _, line in lines[-30:])}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Finished(time.perf_counter() - start, usage.ru_maxrss * unit / 1e9, lines)


def training_command(config: str, workdir: Path, settings: dict[str, object]) -> list[str]:
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    return [*COMMAND, f"--config=configs/{config}", f"--workdir={workdir}", *flags]
