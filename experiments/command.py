"""The command line of the scripts that make tables."""

import argparse
import inspect
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bt_jax.commands.outputs import protect_folder
from bt_jax.core import devices
from bt_jax.main import Parser, exit_status, path_flag, take_overrides
from experiments.lab import Lab, log
from experiments.tables import Report


def main(
    experiment: Callable[[Lab], Report],
    flags: Mapping[str, Any] | None = None,
    arguments: Sequence[str] | None = None,
) -> int:
    """Runs a script, whose own `flags` are as for argparse, and returns its exit status."""
    name = Path(inspect.getfile(experiment)).stem
    parser = Parser(
        prog=f"python -m experiments.{name}",
        description=sys.modules[experiment.__module__].__doc__,
        allow_abbrev=False,
    )
    flag = parser.add_argument
    flag("path", nargs="?", metavar="PATH", help="labelled data (default: synthetic phantoms)")
    flag(
        "--output", type=path_flag, default="runs/experiments", metavar="DIR", help="(%(default)s)"
    )
    flag("--config.KEY", metavar="VALUE", default=argparse.SUPPRESS, help="change a setting")
    for option, settings in (flags or {}).items():
        flag(option, **settings)
    arguments = sys.argv[1:] if arguments is None else arguments

    def work() -> None:
        rest, overrides = take_overrides(arguments)
        lab = Lab(parser.parse_args(rest), overrides)
        if lab.flags.path is not None:
            overrides["data.path"] = lab.flags.path
        folder = lab.flags.output / name
        sources = [overrides.get("data.path"), getattr(lab.flags, "external", None)]
        for place in (lab.flags.output, folder):
            protect_folder(place, [], list(filter(None, sources)), may_replace=True)
        devices.claim_devices()
        report = experiment(lab)
        command = f"{parser.prog} {shlex.join(arguments)}".strip()
        print(report.write(folder, command, lab.describe(), list(lab.notes)))
        log.info("Tables and figures: %s", folder.absolute())

    return exit_status(work)
