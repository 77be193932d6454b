"""The command line: flags and dispatch. Heavy imports wait until the flags are known to be good."""

import argparse
import importlib
import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from bt_jax.core.errors import UserError
from bt_jax.core.process import import_sklearn_alone, importing, prepare_process, with_stack_room

_COMMANDS = {
    "train": "fit, test and report (the default)",
    "predict": "write each picture's probabilities as CSV",
    "explain": "write a heat map or feature weights for each picture",
    "evaluate": "score a model on labelled data",
    "audit": "find copies, leaks and shortcuts in labelled data",
    "compare": "give the paired difference between two runs on one test set",
    "sweep": "search a config's settings on Ray Tune",
}
_CONFIGURED = ("train", "sweep")
_NEED_SKLEARN_AT_ONCE = ("predict", "explain", "evaluate", "audit")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help.")


def path_flag(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("it is empty")
    return Path(text).expanduser()


def _parser(command: str) -> Parser:
    listing = "\n".join(f"  {name:10}{summary}" for name, summary in _COMMANDS.items())
    parser = Parser(
        prog="bt-jax" if command == "train" else f"bt-jax {command}",
        description=f"{command}: {_COMMANDS[command]}",
        epilog=f"commands, each with its own --help:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    flag = parser.add_argument
    if command == "compare":
        flag(
            "first", type=path_flag, metavar="FIRST", help="a run's folder, or evaluate's --output"
        )
        flag("second", type=path_flag, metavar="SECOND", help="another, with the same test images")
        return parser
    if command == "sweep":
        flag("--address", help="a Ray cluster's HOST:PORT, or auto (default: start Ray here)")
    if command in _CONFIGURED:
        flag("--config", required=True, help="a file or packaged name, as in cnn_xgb:paper")
        flag("--config.KEY", metavar="VALUE", default=argparse.SUPPRESS, help="change a setting")
        flag("--workdir", type=path_flag, help="the run's folder (default: a new one in ./runs)")
        return parser
    if command == "evaluate":
        flag("path", help="class folders, a zip of them, a manifest or tfds:NAME")
        flag("--class_map", default="", metavar="DATA=MODEL,...", help="rename the data's classes")
    else:
        flag("paths", nargs="+", metavar="PATH", help="files, folders, zips or manifests")
    if command != "audit":
        flag("--workdir", type=path_flag, required=True, help="a run's folder, or its model folder")
    if command == "predict":
        flag("--output", type=path_flag, metavar="FILE.csv", help="default: standard output")
    else:
        flag("--output", type=path_flag, required=True, metavar="DIR")
    if command == "explain":
        flag("--method", default="classifier", help="the kind of map: see docs/trust.md")
    if command in ("evaluate", "audit"):
        flag("--skip_unreadable", action="store_true", help="go on without files that are bad")
    flag("--series", help="which DICOM series to take, where a folder has several")
    return parser


def take_overrides(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    rest, overrides = [], {}
    queue = list(arguments)
    while queue:
        argument = queue.pop(0)
        if not argument.startswith("--config."):
            rest.append(argument)
            continue
        key, has_value, value = argument.removeprefix("--config.").partition("=")
        if not has_value:
            value = queue.pop(0) if queue and not queue[0].startswith("--") else "true"
        overrides[key] = value
    return rest, overrides


def _dispatch(arguments: list[str]) -> None:
    command = "train"
    if arguments and not arguments[0].startswith("-"):
        command, *arguments = arguments
    if command not in _COMMANDS:
        raise UserError(f"{command!r} is not a command. Choose from {', '.join(_COMMANDS)}.")
    extra = {}
    if command in _CONFIGURED:
        arguments, extra["overrides"] = take_overrides(arguments)
    flags = vars(_parser(command).parse_intermixed_args(arguments))
    prepare_process()
    with importing():
        if command in _NEED_SKLEARN_AT_ONCE:
            import_sklearn_alone()
        module = importlib.import_module(f"bt_jax.commands.{command}")
    module.run(**flags, **extra)


def main(arguments: Sequence[str]) -> int:
    """Runs one command, and returns its exit status."""
    return exit_status(lambda: with_stack_room(_dispatch, list(arguments)))


def exit_status(work: Callable[[], None]) -> int:
    """Does `work` with the log shown, and gives no traceback for what the user can fix."""
    log, handler = logging.getLogger("bt_jax"), logging.StreamHandler()
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    try:
        work()
    except UserError as error:
        log.error("Error: %s", error)
    except BrokenPipeError:  # As under `| head`. Python would complain again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        log.error("Error: %s. Check the path, its permissions and the disk's free space.", error)
    except KeyboardInterrupt:
        log.error("Interrupted. The same command resumes a run.")
        return 130
    else:
        return 0
    return 1


def run() -> NoReturn:
    # As in the CSV files, whatever the locale.
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    sys.exit(main(sys.argv[1:]))


if __name__ == "__main__":
    run()
