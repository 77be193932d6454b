"""A sweep's folder, which every node sees."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bt_jax import runs
from bt_jax.core.errors import UserError
from bt_jax.core.store import stage_key
from bt_jax.pipeline.sweep.plan import Trial

if TYPE_CHECKING:
    from bt_jax.data.splits import Partition
    from bt_jax.pipeline.study import Study

FINISHED, STOPPED, FAILED = "finished", "stopped", "failed"
_NAMES = ("trials", "scratch", "split.csv", "results.csv", "report.html", "best.py", runs.SWEEP)
_FREE = ("keep", "cpus_per_trial", "gpus_per_trial")  # These may change when a sweep resumes.

Result = dict[str, Any]  # A trial's metrics.json.


def identity(settings: dict[str, Any]) -> dict[str, Any]:
    """The part of a sweep's config that decides its results."""
    sweep = {key: value for key, value in settings["sweep"].items() if key not in _FREE}
    return settings | {"sweep": sweep}


def split_key(study: "Study", partition: "Partition") -> str:
    """By this, each trial checks that it has the same images on the same sides as the others."""
    return stage_key(study.fingerprint, vars(partition))


@dataclass(frozen=True)
class SweepFolder:
    root: Path

    @property
    def scratch(self) -> Path:
        """For what is needed only until the sweep ends: stages, checkpoints and Ray's files."""
        return self.root / "scratch"

    @contextmanager
    def claim(self, record: dict[str, Any]) -> Iterator[None]:
        """Holds the folder for the sweep that `record` describes, and refuses any other."""
        with runs.hold(self.root):
            if earlier := runs.read_record(self.root, runs.SWEEP):
                runs.refuse_changed(self.root, earlier, record, "a sweep")
                if earlier["split"] != record["split"]:
                    raise UserError(
                        f"{self.root} holds a sweep on another split, which a different version "
                        "of bt_jax drew. Choose another --workdir, or delete that one."
                    )
            else:
                runs.refuse_taken(self.root, (*_NAMES, "config.json"), "sweep")
                runs.write_json(self.root / runs.SWEEP, record)
            yield
            shutil.rmtree(self.scratch, ignore_errors=True)

    def of(self, trial: Trial) -> Path:
        return self.root / "trials" / trial.name

    def read(self, trial: Trial) -> Result | None:
        try:
            return json.loads((self.of(trial) / "metrics.json").read_bytes())
        except FileNotFoundError:
            return None

    def write(self, trial: Trial, result: Result) -> None:
        runs.write_json(self.of(trial) / "metrics.json", result)

    def status(self, trial: Trial) -> str | None:
        return (self.read(trial) or {}).get("status")

    def forget(self, trial: Trial) -> None:
        (self.of(trial) / "metrics.json").unlink(missing_ok=True)
