"""The median rule, which ends weak networks part of the way through their training.

Tune's own schedulers judge each trial alone and forget on a restart. Here a verdict belongs to a
network, so trials that share one share its fate, and verdicts are kept in the sweep's folder.
"""

import json
import math
import shutil
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bt_jax import runs
from bt_jax.core.curves import Curve
from bt_jax.pipeline.sweep.folder import STOPPED, SweepFolder
from bt_jax.pipeline.sweep.plan import Trial

_FEWEST_PEERS = 2


class Stopped(Exception):
    def __init__(self, reason: str, history: list[dict[str, float]]) -> None:
        super().__init__(reason)
        self.history = history


@dataclass(frozen=True)
class Referee:
    """Watches one trial. Only first seeds are judged, or each would be a new chance to fall."""

    folder: SweepFolder
    trial: Trial
    first_seed: int
    stop_at: float

    @property
    def checkpoints(self) -> Path:
        return self.folder.scratch / runs.CHECKPOINTS

    def check_first_seed(self) -> None:
        if self.folder.status(self.trial._replace(seed=self.first_seed)) == STOPPED:
            raise Stopped("Its first seed was stopped.", [])

    def __call__(self, curve: Curve) -> None:
        is_complete = len(curve.history) == curve.epochs
        verdict = self._verdict(curve) if self.trial.seed == self.first_seed else None
        is_stopped = verdict is not None and verdict["stopped"] and not is_complete
        if is_complete or is_stopped:
            shutil.rmtree(self.checkpoints / curve.key, ignore_errors=True)
        if verdict and is_stopped:
            epoch = len(verdict["history"])
            reason = f"After epoch {epoch}, its validation accuracy was below the median."
            raise Stopped(reason, verdict["history"])

    def _verdict(self, curve: Curve) -> dict[str, Any] | None:
        verdicts = self.folder.scratch / "verdicts" / curve.stage
        if (file := verdicts / f"{curve.key}.json").exists():
            return json.loads(file.read_bytes())
        epoch = math.ceil(self.stop_at * curve.epochs)
        if not 0 < epoch <= len(curve.history):
            return None
        history = curve.history[:epoch]
        score = max(figures["validation_accuracy"] for figures in history)
        peers = [json.loads(peer.read_bytes())["score"] for peer in verdicts.glob("*.json")]
        is_weak = len(peers) >= _FEWEST_PEERS and score < statistics.median(peers)
        stopped = is_weak and len(curve.history) < curve.epochs
        verdict = {"score": score, "stopped": stopped, "history": history}
        runs.write_json(file, verdict)
        return verdict
