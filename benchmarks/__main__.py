"""Runs the benchmarks, prints a table, and writes it as JSON and as a plot."""

import argparse
import importlib
import itertools
import os
from pathlib import Path

from benchmarks.results import describe_machine, print_work, write_results
from bt_jax.core import devices

USUAL = (
    *("training", "paper_a", "inference", "boosting", "startup", "fast", "backbones"),
    *("paper_b", "texture", "igwo", "lime", "kernels"),
)
NAMES = (*USUAL, "paths", "scale")  # The last two are long, and run only by name.
GROUPS = {"gpu": ("training", "inference", "boosting", "texture", "igwo")}


def main() -> None:
    choices = ", ".join([*NAMES, *GROUPS])
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {choices}")
    parser.add_argument("--quick", action="store_true", help="only check that they run")
    parser.add_argument("--output", type=Path, default=Path("benchmark-results"), metavar="DIR")
    flags = parser.parse_args()
    names = [one for name in flags.names or USUAL for one in GROUPS.get(name, [name])]
    if unknown := set(names) - set(NAMES):
        parser.error(f"no benchmark is named {', '.join(unknown)}: choose from {choices}")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    devices.claim_devices()
    machine = describe_machine()
    print(", ".join(f"{key} {value}" for key, value in machine.items()))
    timings = []
    for name in names:
        taken = importlib.import_module(f"benchmarks.{name}").run(flags.quick)
        for _, of_one_work in itertools.groupby(taken, lambda timing: timing.work):
            print_work(rows := list(of_one_work))
            timings += rows
            write_results(flags.output, machine, timings)
    print(f"\nWritten to {flags.output}")


if __name__ == "__main__":
    main()
