"""The paths that users call, cold, on 70,000 images."""

from collections.abc import Iterator

from benchmarks.paths import time_paths
from benchmarks.timing import Timing


def run(quick: bool) -> Iterator[Timing]:
    # `model.explain` would return 11 GB of maps. The command writes them as it goes.
    return time_paths((1 if quick else 70_000,), warm=False, leave_out=("model.explain",))
