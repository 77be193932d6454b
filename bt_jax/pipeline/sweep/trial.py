"""One trial: fits a candidate with one seed, and records its validation figures."""

import logging
import time
import traceback
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from bt_jax import runs
from bt_jax.core import devices
from bt_jax.core.curves import watching
from bt_jax.core.dealing import deal
from bt_jax.core.errors import UserError
from bt_jax.core.tensorboard import writing_curves
from bt_jax.data.splits import Partition
from bt_jax.evaluation.calibration import temper
from bt_jax.evaluation.metrics import headline
from bt_jax.pipeline.checks import check_config
from bt_jax.pipeline.fitting import fit
from bt_jax.pipeline.study import Training, open_training_study, reserve_conformal_rows, split_study
from bt_jax.pipeline.sweep.folder import FAILED, FINISHED, STOPPED, Result, SweepFolder, split_key
from bt_jax.pipeline.sweep.plan import Plan, Trial
from bt_jax.pipeline.sweep.stages import Stages
from bt_jax.pipeline.sweep.stopping import Referee, Stopped

log = logging.getLogger(__name__)


def run_trial(plan: Plan, trial: Trial, folder: SweepFolder) -> None:
    """Writes the trial's result, whatever that is, unless it has one already."""
    record = runs.read_record(folder.root, runs.SWEEP)
    if record is None:
        raise UserError(f"This node cannot see {folder.root}. Put --workdir on shared storage.")
    if folder.read(trial):  # Its node was lost just after it ended.
        return
    start = time.perf_counter()
    with _logging_to(folder.of(trial) / "log.txt"):
        try:
            result = {"status": FINISHED, **_fit(plan, trial, folder, record["split"])}
        except Stopped as stop:
            result = {"status": STOPPED, "reason": str(stop), "history": stop.history}
        except Exception as error:  # Whatever it is, the other trials go on.
            log.exception("The trial failed")
            named = "".join(traceback.format_exception_only(error)).strip()
            result = {"status": FAILED, "reason": str(error) if type(error) is UserError else named}
    values = {"values": plan.candidates[trial.candidate], "seed": trial.seed}
    folder.write(trial, result | values | {"seconds": time.perf_counter() - start})


def _fit(plan: Plan, trial: Trial, folder: SweepFolder, shared_split: str) -> Result:
    config, sweep = plan.config_of(trial), plan.config.sweep
    referee = Referee(folder, trial, sweep.seeds[0], sweep.stop_at)
    referee.check_first_seed()
    check_config(config)
    study = open_training_study(config)
    partition = split_study(study, config).final
    if split_key(study, partition) != shared_split:
        raise UserError(
            f"{config.data.path or 'The phantoms'} on this node: not the data that the sweep began "
            "with. Give every node the same files and the same version of bt_jax."
        )
    study = replace(study, store=Stages(folder).store_for(trial.name, study.store))
    training = Training(study, partition, referee.checkpoints)
    with writing_curves(folder.of(trial) / runs.TENSORBOARD), watching(referee):
        if plan.holds_back_validation:
            learned = _fit_without_validation(config, training)
        else:
            learned = fit(config, training, only_to_score=True).record
    return learned | {
        "synthetic": study.dataset.synthetic,
        "devices": devices.describe(),
        "timings": {name: asdict(lap) for name, lap in study.stopwatch.laps.items()},
    }


def _fit_without_validation(config: ConfigDict, training: Training) -> Result:
    """Fits and chooses within the training rows, and scores on unseen validation rows."""
    study, outer, share = training.study, training.partition, config.data.validation_fraction
    labels, rng = study.dataset.labels, np.random.default_rng(config.data.split_seed)
    sides = deal(labels[outer.train], study.groups.group[outer.train], [1 - share, share], rng)
    inner = Partition(outer.train[sides == 0], outer.train[sides == 1], outer.test)
    rows = reserve_conformal_rows(config, study, outer)[0].validation
    config.trust.conformal_groups = 0  # A trial gives no prediction sets.
    fitted = fit(config, replace(training, partition=inner))
    model = fitted.model
    answers = temper(model.vote.predict_proba(fitted.table[rows]), model.trust.temperature)
    return fitted.record | {"validation": headline(labels[rows], answers)}


@contextmanager
def _logging_to(file: Path) -> Iterator[None]:
    file.parent.mkdir(parents=True, exist_ok=True)
    package = logging.getLogger("bt_jax")
    package.setLevel(logging.INFO)
    with closing(logging.FileHandler(file, encoding="utf-8", errors="replace")) as handler:
        package.addHandler(handler)
        try:
            yield
        finally:
            package.removeHandler(handler)
