"""Ranks candidates by their mean over seeds."""

import statistics
from collections.abc import Mapping
from typing import NamedTuple

from bt_jax.pipeline.sweep.folder import FINISHED, Result
from bt_jax.pipeline.sweep.plan import METRICS, Plan, Trial


class Standing(NamedTuple):
    candidate: int
    scores: list[float]  # The sweep's metric, for each seed.

    @property
    def mean(self) -> float:
        return statistics.mean(self.scores)

    @property
    def deviation(self) -> float | None:
        return statistics.stdev(self.scores) if len(self.scores) > 1 else None


def rank(plan: Plan, results: Mapping[Trial, Result]) -> list[Standing]:
    """The candidates that finished every seed, best first. Log loss breaks ties."""
    seeds, metric = plan.config.sweep.seeds, plan.config.sweep.metric
    ranked = []
    for candidate in range(len(plan.candidates)):
        own = [results.get(Trial(candidate, seed), {}) for seed in seeds]
        if all(result.get("status") == FINISHED for result in own):
            standing = Standing(candidate, [result["validation"][metric] for result in own])
            loss = sum(result["validation"]["log_loss"] for result in own)
            ranked.append((round(-METRICS[metric] * standing.mean, 12), loss, standing))
    return [standing for *_, standing in sorted(ranked)]


def still_needed(plan: Plan, results: Mapping[Trial, Result]) -> set[str]:
    """The trials whose stages may yet be read by another, or be among those kept."""
    trials = plan.trials()
    unfinished = {plan.recipe(trial.candidate) for trial in trials if trial not in results}
    best = {standing.candidate for standing in rank(plan, results)[: plan.config.sweep.keep]}
    return {t.name for t in trials if t.candidate in best or plan.recipe(t.candidate) in unfinished}
