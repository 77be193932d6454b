"""The paths that users call, cold, on 70,000 images."""

from collections.abc import Iterator

from benchmarks.paths import time_paths
from benchmarks.timing import Timing


def run(quick: bool) -> Iterator[Timing]:
    # The first would return 11 GB of maps. The second's SVM takes time as the square of the rows.
    too_large = ("model.explain", "train texture_igwo.py")
    return time_paths((1 if quick else 70_000,), warm=False, leave_out=too_large)
