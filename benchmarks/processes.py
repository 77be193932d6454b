"""Times work that runs in a process of its own, from its start to its exit."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import zip_longest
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
    start = time.perf_counter()
    with _start(arguments, cache) as process:
        lines = [(time.perf_counter() - start, line) for line in process.stdout or ()]
        _, outcome, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(outcome) != status:
        raise _failure(process, [line for _, line in lines])
    unit = 1 if sys.platform == "darwin" else 1024
    return Finished(time.perf_counter() - start, usage.ru_maxrss * unit / 1e9, lines)


def run_by_turns(jobs: Sequence[Sequence[object]], cache: Path, cue: str) -> list[float]:
    """Each job's seconds. One runs while the rest are frozen, until it prints a line with `cue`.

    A shared machine's speed can halve within minutes. This way long jobs meet the same speeds.
    """
    with ExitStack() as stack:
        turns = [stack.enter_context(closing(_turns(job, cache, cue))) for job in jobs]
        return [sum(own) for own in zip(*zip_longest(*turns, fillvalue=0.0), strict=True)]


def _turns(arguments: Sequence[object], cache: Path, cue: str) -> Generator[float]:
    start, lines = time.perf_counter(), []
    with _start(arguments, cache) as process:
        try:
            for line in process.stdout or ():
                lines.append(line)
                if cue in line:
                    process.send_signal(signal.SIGSTOP)
                    yield time.perf_counter() - start
                    start = time.perf_counter()
                    process.send_signal(signal.SIGCONT)
            if process.wait():
                raise _failure(process, lines)
        finally:
            process.kill()  # Frozen, it would never end.
    yield time.perf_counter() - start


def _start(arguments: Sequence[object], cache: Path) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | {"BT_JAX_CACHE": str(cache), "PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def _failure(process: subprocess.Popen[str], lines: list[str]) -> RuntimeError:
    return RuntimeError(f"{process.args!r} failed:\n{''.join(lines[-30:])}")


def training_command(config: str, workdir: Path, settings: dict[str, object]) -> list[str]:
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    return [*COMMAND, f"--config=configs/{config}", f"--workdir={workdir}", *flags]
