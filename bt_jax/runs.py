"""The run folder: who may write to it, and the format of the model in it."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from bt_jax.core.atomic import SCRATCH_PREFIX, atomic
from bt_jax.core.errors import UserError
from bt_jax.core.store import stage_key
from bt_jax.core.tensorboard import writing_curves

FORMAT_VERSION = 1
DEFAULT_PARENT = Path("runs")
CHECKPOINTS = "checkpoints"
SIGNATURES = "signatures.npz"
SWEEP = "sweep.json"  # What marks a sweep's folder, as config.json marks a run's.
TENSORBOARD = "tensorboard"
_FOLDERS = {"model": "model.json", "features": "features.npy"}  # And a file that each holds.
_RESULTS = (*_FOLDERS, "split.csv", "predictions.csv", "report.html", SIGNATURES)


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n")


def without_path(config: dict[str, Any]) -> dict[str, Any]:
    """What identifies a config. The data counts by its fingerprint, however its path is spelt."""
    return config | {"data": config["data"] | {"path": None}}


def default_folder(name: str, config: dict[str, Any], fingerprint: str) -> Path:
    """Named so that the same config and data find it again."""
    return DEFAULT_PARENT / f"{name}-{stage_key(without_path(config), fingerprint)[:8]}"


def is_finished(workdir: Path) -> bool:
    return (workdir / "metrics.json").exists()  # It is written last.


@contextmanager
def hold(workdir: Path) -> Iterator[None]:
    """Makes `workdir`, and keeps other processes out of it."""
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(workdir / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(
            f"Another process is using {workdir}. Wait for it, or choose another --workdir."
        ) from None
    with lock:
        yield


@contextmanager
def claim(workdir: Path, record: dict[str, Any]) -> Iterator[None]:
    """Holds `workdir` for the run that `record` describes, and writes that as its config.json.

    A finished run of the same config and data is left as it is. Any other finished run, and
    files that no run wrote, are refused. The curves of what is trained meanwhile are kept there.
    """
    with hold(workdir), writing_curves(workdir / TENSORBOARD):
        _refuse_others(workdir, record)
        if not is_finished(workdir):
            _clear_leftovers(workdir)
            write_json(workdir / "config.json", {"format_version": FORMAT_VERSION, **record})
        yield
        shutil.rmtree(workdir / CHECKPOINTS, ignore_errors=True)


def refuse_taken(workdir: Path, names: Iterable[str], kind: str) -> None:
    if taken := [name for name in names if (workdir / name).exists()]:
        raise UserError(
            f"{workdir} is not a {kind}'s folder, and its {taken[0]} would be overwritten. "
            "Choose another --workdir."
        )


def refuse_changed(
    workdir: Path, earlier: dict[str, Any], record: dict[str, Any], holding: str
) -> None:
    """Refuses a `record` whose config or data are not those of the `earlier` one."""
    record = json.loads(json.dumps(record))
    changes = _differences(without_path(earlier["config"]), without_path(record["config"]))
    if changes or earlier["data_fingerprint"] != record["data_fingerprint"]:
        cause = f"config ({', '.join(changes[:5])})" if changes else "version of the data"
        raise UserError(
            f"{workdir} holds {holding} of a different {cause}. "
            "Choose another --workdir, or delete that one."
        )


def read_record(workdir: Path, name: str = "config.json") -> dict[str, Any] | None:
    """What a run says of itself, or None if no run wrote that file."""
    try:
        record = json.loads((workdir / name).read_bytes())
    except (OSError, ValueError):
        return None
    return record if isinstance(record, dict) and "data_fingerprint" in record else None


def find_model(workdir: Path) -> tuple[Path, dict[str, Any]]:
    """The model's folder and description, given that folder or the run's."""
    folder = workdir if (workdir / "model.json").exists() else workdir / "model"
    if not (folder / "model.json").exists():
        raise UserError(
            f"{workdir} holds no model. Give the folder of a finished run, or its model folder."
        )
    description = json.loads((folder / "model.json").read_text())
    if description["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"{folder} has format {description['format_version']}, and this bt_jax reads up to "
            f"{FORMAT_VERSION}. Upgrade to a newer bt_jax."
        )
    return folder, description


def belongs_to_a_run(output: Path) -> bool:
    """Whether writing there would replace part of a run, sweep or model."""
    output = output.resolve()
    owned = (*_RESULTS, "config.json", "metrics.json")
    return read_record(output) is not None or any(
        (path / "model.json").exists()
        or read_record(path, SWEEP)
        or (path.name in owned and read_record(path.parent))
        for path in (output, *output.parents)
    )


def keep_out_of_data(flag: str, folder: Path, sources: list[str]) -> None:
    """Refuses a folder whose results would be read as data next time."""
    for source in sources:
        if folder.resolve().is_relative_to(Path(source).expanduser().resolve()):
            raise UserError(f"{flag}={folder} would write into {source}. Choose another folder.")


def _clear_leftovers(workdir: Path) -> None:
    """Removes what an unfinished run wrote, and nothing else."""
    scratch = f"{SCRATCH_PREFIX}*"
    folders = [*workdir.glob(scratch), *workdir.glob(f"{CHECKPOINTS}/*/{scratch}")]
    for name, sign in _FOLDERS.items():
        if (workdir / name / sign).exists():
            folders.append(workdir / name)
        elif (workdir / name).exists():
            raise UserError(f"No run wrote {workdir / name}. Move it, or choose another --workdir.")
    for folder in folders:
        shutil.rmtree(folder)


def _refuse_others(workdir: Path, record: dict[str, Any]) -> None:
    earlier = read_record(workdir)
    if earlier is None:
        names = (*_RESULTS, CHECKPOINTS, "config.json", "metrics.json", "model.json", SWEEP)
        refuse_taken(workdir, names, "run")
    elif is_finished(workdir):
        refuse_changed(workdir, earlier, record, "a finished run")


def _differences(old: Any, new: Any, name: str = "config") -> list[str]:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [name]
    keys = sorted(old.keys() | new.keys())
    return [d for key in keys for d in _differences(old.get(key), new.get(key), f"{name}.{key}")]
