"""The one guard on `--output`: it may replace no run, no input, and no file of another kind."""

from collections.abc import Sequence
from pathlib import Path

from bt_jax import runs
from bt_jax.core.errors import UserError


def protect_folder(
    output: Path, names: Sequence[str], sources: list[str], *, may_replace: bool
) -> None:
    """For a command that writes files of these `names` into the folder `output`."""
    _protect_runs(output)
    runs.keep_out_of_data("--output", output, sources)
    if output.is_file():
        raise UserError(f"--output={output} is a file. Give a folder.")
    _protect_others(output, [output / name for name in names], sources, may_replace=may_replace)


def protect_files(
    output: Path, files: Sequence[Path], sources: list[str], *, may_replace: bool
) -> None:
    _protect_runs(output)
    _protect_others(output, files, sources, may_replace=may_replace)


def _protect_others(
    output: Path, files: Sequence[Path], sources: list[str], *, may_replace: bool
) -> None:
    inputs = {Path(source).expanduser().resolve() for source in sources}
    for file in files:
        if file.is_dir():
            cause = "is a folder"
        elif file.resolve() in inputs:
            cause = "is also an input"
        elif file.exists() and not may_replace:
            cause = "is not this command's kind of file"
        else:
            continue
        raise UserError(f"--output={output} would overwrite {file}, which {cause}. Choose another.")


def _protect_runs(output: Path) -> None:
    if runs.belongs_to_a_run(output):
        raise UserError(f"--output={output} would overwrite a run's files. Choose another.")
