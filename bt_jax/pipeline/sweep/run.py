"""One whole sweep: from a config to a ranked folder of trials."""

import copy
import logging
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from bt_jax import runs
from bt_jax.core.errors import UserError
from bt_jax.core.extras import require
from bt_jax.pipeline import exports
from bt_jax.pipeline.checks import check_config
from bt_jax.pipeline.study import open_training_study, reserve_conformal_rows, split_study
from bt_jax.pipeline.sweep.cluster import connection
from bt_jax.pipeline.sweep.folder import FAILED, Result, SweepFolder, identity, split_key
from bt_jax.pipeline.sweep.plan import Plan, Trial, make_plan
from bt_jax.pipeline.sweep.ranking import Standing, rank, still_needed
from bt_jax.pipeline.sweep.results import write_results
from bt_jax.pipeline.sweep.stages import Stages

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    workdir: Path
    plan: Plan
    results: dict[Trial, Result]
    standings: list[Standing]


def run_sweep(
    config: ConfigDict, workdir: Path | None = None, name: str = "sweep", address: str | None = None
) -> Outcome:
    """Runs or resumes the sweep, on the Ray cluster at `address` or else on this machine."""
    config = copy.deepcopy(config)
    if config.data.path is None:
        log.info("No data path was given, so this sweep is on synthetic phantoms.")
    elif config.data.path and not config.data.path.startswith("tfds:"):
        config.data.path = str(Path(config.data.path).expanduser().absolute())
        runs.keep_out_of_data("--workdir", workdir or runs.DEFAULT_PARENT, [config.data.path])
    plan = make_plan(config)
    study = open_training_study(_first_valid(plan))
    split = split_study(study, config)
    notes = [*study.notes, *split.notes]
    for note in notes:
        log.info(note)
    settings = identity(config.to_dict())
    folder = SweepFolder(
        (workdir or runs.default_folder(name, settings, study.fingerprint)).absolute()
    )
    record = {
        "config": settings,
        "data_fingerprint": study.fingerprint,
        "split": split_key(study, split.final),
    }
    _, reserved = reserve_conformal_rows(config, study, split.final)
    with folder.claim(record):
        exports.write_split(folder.root / "split.csv", study, split, reserved)
        results = _complete(plan, folder, address)
        standings = rank(plan, results)
        write_results(folder.root, plan, results, standings, notes)
        Stages(folder).hand_over(still_needed(plan, results), study.store)
    return Outcome(folder.root, plan, results, standings)


def _first_valid(plan: Plan) -> ConfigDict:
    """A bad candidate fails alone, later. If all are bad, the mistake is in the config."""
    errors = []
    for trial in plan.trials():
        try:
            check_config(config := plan.config_of(trial))
        except UserError as error:
            errors.append(error)
        else:
            return config
    raise errors[0]


def _complete(plan: Plan, folder: SweepFolder, address: str | None) -> dict[Trial, Result]:
    """Runs the trials that have no result or have failed, and returns every trial's."""
    trials, metric = plan.trials(), plan.config.sweep.metric
    results = {trial: result for trial in trials if (result := folder.read(trial))}
    for trial in [trial for trial in results if results[trial]["status"] == FAILED]:
        folder.forget(trial)
        del results[trial]
    if results:
        log.info("%d of %d trials are done already", len(results), len(trials))

    def on_end(trial: Trial) -> None:
        result = results[trial] = folder.read(trial) or {"status": FAILED, "reason": "No result."}
        news = result.get("reason") or f"Validation {metric} {result['validation'][metric]:.4f}"
        log.info("[%d/%d] %s %s. %s", len(results), len(trials), trial.name, result["status"], news)
        Stages(folder).prune(still_needed(plan, results))

    if to_do := [trial for trial in trials if trial not in results]:
        with connection(address):
            tuning = require("bt_jax.pipeline.sweep.tuning", "sweep")
            tuning.tune_trials(plan, to_do, folder, on_end, may_grow=address is not None)
    return results
