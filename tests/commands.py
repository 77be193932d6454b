"""Running the command line, and reading what it writes."""

import csv
import os
import subprocess
import sys
from pathlib import Path

COMMAND = [sys.executable, "-m", "bt_jax.main"]
ROOT = Path(__file__).parents[1]


def run_in_new_process(*flags, **environment):
    return subprocess.run(
        [*COMMAND, *map(str, flags)],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


def read_csv(path):
    with Path(path).open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))
