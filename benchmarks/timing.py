"""How every benchmark takes and records a time.

A benchmark is a module of this package with `run(quick: bool) -> Iterator[Timing]`.
"""

import importlib.util
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import jax


@dataclass(frozen=True)
class Timing:
    work: str  # Timings of the same work are compared with one another.
    by: str  # Ours start with "bt_jax". All others are peers.
    seconds: float | None = None  # None if skipped.
    compile_seconds: float | None = None  # How much longer the first call took.
    items: int | None = None  # Images or rows in one call, where a rate means something.
    note: str = ""


def measure(
    work: str,
    by: str,
    call: Callable[[], object],
    *,
    items: int | None = None,
    repeats: int = 3,
    warm_up: bool = True,
    note: str = "",
) -> Timing:
    """The median of `repeats` calls, each awaited, after one more call to warm up."""

    def seconds() -> float:
        start = time.perf_counter()
        jax.block_until_ready(call())
        return time.perf_counter() - start

    first = seconds() if warm_up else None
    typical = statistics.median(seconds() for _ in range(repeats))
    extra = None if first is None else max(first - typical, 0.0)
    return Timing(work, by, seconds=typical, compile_seconds=extra, items=items, note=note)


def in_turns(turn: Callable[[int], Iterable[Timing]], n_turns: int) -> Iterator[Timing]:
    """Each side's median turn. A machine's speed drifts, and this way all sides share the drift."""
    sides = defaultdict(list)
    for number in range(n_turns):
        for timing in turn(number):
            sides[timing.by].append(timing)
    for timings in sides.values():
        timings.sort(key=lambda timing: timing.seconds or 0)
        least, most = timings[0].seconds, timings[-1].seconds
        median = timings[len(timings) // 2]
        yield median if least == most else replace(median, note=f"{least:.2f} to {most:.2f} s")


def fastest(alike: Iterable[Timing]) -> Timing:
    """Of one peer's timings under several settings. If it was skipped, all say so."""
    return min(alike, key=lambda timing: timing.seconds or 0)


def skipped(work: str, by: str, *packages: str) -> Timing | None:
    """A timing that says which of `packages` is not installed, or None if all are."""
    missing = [name for name in packages if importlib.util.find_spec(name) is None]
    return Timing(work, by, note=f"skipped: needs {', '.join(missing)}") if missing else None
