"""`compare`: says whether one run is really better than another on their shared test set."""

import math
from pathlib import Path

from bt_jax.pipeline.comparing import compare_runs


def run(first: Path, second: Path) -> None:
    result = compare_runs(first, second)
    print(f"First:  {first}\nSecond: {second}")
    print(f"Both tested {result.n_images:,} images in {result.n_groups:,} groups.\n")
    print(f"{'':18}{'first':>8}{'second':>9}{'second - first':>16}   95% interval over groups")
    for name, one in result.differences.items():
        if not math.isnan(gap := one.second - one.first):
            interval = "none" if math.isnan(one.low) else f"{one.low:+.4f} to {one.high:+.4f}"
            print(f"{name:18}{one.first:8.4f}{one.second:9.4f}{gap:+16.4f}   {interval}")
    print(
        f"\nOnly the first is right on {result.only_first_right:,} images, and only the second on "
        f"{result.only_second_right:,}."
    )
    better = "second" if result.only_second_right > result.only_first_right else "first"
    verdict = f"The {better} is" if result.p_value < 0.05 else "Neither is shown to be"
    print(f"{verdict} more accurate (exact test over groups, p = {result.p_value:.2g}).")
