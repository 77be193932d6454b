"""Runs the benchmarks, prints a table, and writes it as JSON and as a plot."""

import argparse
import importlib
import os
from pathlib import Path

from benchmarks.results import describe_machine, print_work, write_results
from bt_jax.core import devices

NAMES = ("training", "fast", "inference", "backbones", "boosting", "texture", "igwo", "lime")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}")
    parser.add_argument("--quick", action="store_true", help="only check that they run")
    parser.add_argument("--output", type=Path, default=Path("benchmark-results"), metavar="DIR")
    flags = parser.parse_args()
    if unknown := set(flags.names) - set(NAMES):
        parser.error(f"no benchmark is named {', '.join(unknown)}: choose from {', '.join(NAMES)}")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    devices.claim_devices()
    machine = describe_machine()
    print(", ".join(f"{key} {value}" for key, value in machine.items()))
    timings = []
    for name in flags.names or NAMES:
        taken = list(importlib.import_module(f"benchmarks.{name}").run(flags.quick))
        for work in dict.fromkeys(timing.work for timing in taken):
            print_work([timing for timing in taken if timing.work == work])
        timings += taken
        write_results(flags.output, machine, timings)
    print(f"\nWritten to {flags.output}")


if __name__ == "__main__":
    main()
