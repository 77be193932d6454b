"""Runs trials on Ray Tune. Workers import this before JAX, and so can still set it up."""

import contextlib
import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray import tune

from bt_jax.core.errors import UserError
from bt_jax.core.process import prepare_process
from bt_jax.pipeline.sweep.cluster import Share, share_out
from bt_jax.pipeline.sweep.folder import FAILED, SweepFolder
from bt_jax.pipeline.sweep.plan import Plan, Trial

log = logging.getLogger(__name__)

_RETRIES = 3  # Of a trial whose process or node is lost. An error in its own code is final.


class _Worker(tune.Trainable):
    """Runs trial after trial in one process, which keeps its imports and compiled code."""

    def setup(  # type: ignore[override]
        self, config: dict[str, Any], plan: Plan, folder: SweepFolder, share: Share, cwd: Path
    ) -> None:
        self._plan, self._folder = plan, folder
        # Ray only counts cores. These hold JAX's devices and every pool of threads to the share.
        for name in ("LOKY_MAX_CPU_COUNT", "PJRT_NPROC", "OMP_NUM_THREADS"):
            os.environ[name] = str(share.cpus)
        if not share.gpus:
            os.environ["JAX_PLATFORMS"] = "cpu"
        with contextlib.suppress(OSError):  # Settings may name files from where the sweep began.
            os.chdir(cwd)
        prepare_process()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        from bt_jax.pipeline.sweep.trial import run_trial

        run_trial(self._plan, _trial_in(self.config), self._folder)
        return {"done": True}

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        """Nothing: networks are saved each epoch in the sweep's folder, whoever trains them."""


class _Listener(tune.Callback):
    def __init__(self, folder: SweepFolder, on_end: Callable[[Trial], None]) -> None:
        self._folder, self._on_end = folder, on_end

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._on_end(_trial_in(trial.config))

    def on_trial_recover(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        log.info("Trial %s was lost, and will run again", _trial_in(trial.config).name)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        ours = _trial_in(trial.config)
        if not self._folder.read(ours):
            cause = str(trial.get_error()).strip().rpartition("\n")[2][:500]
            reason = f"Its process died or could not start, {_RETRIES + 1} times. {cause}"
            self._folder.write(ours, {"status": FAILED, "reason": reason})
        self._on_end(ours)


def tune_trials(
    plan: Plan,
    trials: list[Trial],
    folder: SweepFolder,
    on_end: Callable[[Trial], None],
    *,
    may_grow: bool,
) -> None:
    """Returns once each trial has a result in `folder`. `may_grow`: more nodes could join."""
    share = _choose_share(plan, len(trials), may_grow)
    worker = tune.with_parameters(_Worker, plan=plan, folder=folder, share=share, cwd=Path.cwd())
    folder.scratch.mkdir(exist_ok=True)
    tune.run(
        worker,
        name="trials",
        config={"trial": tune.grid_search([list(trial) for trial in trials])},
        resources_per_trial={"cpu": share.cpus, "gpu": share.gpus},
        storage_path=tempfile.mkdtemp(prefix="tune-", dir=folder.scratch),
        reuse_actors=True,
        max_failures=_RETRIES,
        raise_on_failed_trial=False,
        callbacks=[_Listener(folder, on_end)],
        verbose=0,
    )


def _trial_in(config: dict[str, Any]) -> Trial:
    return Trial(*config["trial"])


def _choose_share(plan: Plan, n_trials: int, may_grow: bool) -> Share:
    sweep = plan.config.sweep
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    share = share_out(nodes, n_trials, sweep.cpus_per_trial, sweep.gpus_per_trial)
    each = f"{share.cpus} CPU(s) and {share.gpus:g} GPU(s)"
    if any(node.get("CPU", 0) >= share.cpus and node.get("GPU", 0) >= share.gpus for node in nodes):
        log.info("Running %d trials on %d node(s), each with %s", n_trials, len(nodes), each)
    elif may_grow:
        log.info("Waiting for a node with %s to join the cluster", each)
    else:
        raise UserError(
            f"Each trial needs {each}, which this machine lacks. Lower "
            "--config.sweep.cpus_per_trial or --config.sweep.gpus_per_trial."
        )
    return share
