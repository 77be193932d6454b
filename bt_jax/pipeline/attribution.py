"""How much each feature moved a vote's answer: SHAP for XGBoost, and LIME for anything."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from bt_jax.classifiers.boosted import BoostedTrees
from bt_jax.classifiers.softmax import Softmax
from bt_jax.classifiers.vote import WeightedVote
from bt_jax.core.errors import UserError
from bt_jax.explain.gradcam import slopes_from_shap
from bt_jax.explain.lime import Surrogates, explain_rows
from bt_jax.pipeline.extractors import logit_columns

LIME_SAMPLES = 5000
MOST_LIME_FEATURES = 1000  # Past this, its samples are too few for a fit.


class MapMethod(NamedTuple):
    of_softmax: bool  # It explains the network's own head, whatever made the prediction.
    average: bool  # Gradients are averaged over each channel.


MAP_METHODS = {
    "hirescam": MapMethod(of_softmax=False, average=False),
    "gradcam": MapMethod(of_softmax=False, average=True),
    "softmax": MapMethod(of_softmax=True, average=False),
    "classic": MapMethod(of_softmax=True, average=True),
}
DEFAULT_METHOD = "classifier"
BEST_METHOD = "hirescam"  # What the default stands for. experiments/heat_maps.py chose it.


def map_method(name: str) -> MapMethod:
    if name not in (names := (DEFAULT_METHOD, *MAP_METHODS)):
        raise UserError(f"The method is {name!r}. Choose from {', '.join(names)}.")
    return MAP_METHODS[BEST_METHOD if name == DEFAULT_METHOD else name]


@dataclass(frozen=True)
class Attribution:
    voter: str  # A member's name, or "vote".
    method: str  # "LIME": probability per standard deviation. "SHAP": log odds.
    weights: dict[str, float]  # For the predicted class, by feature.
    r2: float | None = None  # How well LIME's surrogate fits.

    def top(self, n: int = 10) -> list[tuple[str, float]]:
        return sorted(self.weights.items(), key=lambda item: -abs(item[1]))[:n]


@dataclass(frozen=True)
class Attributor:
    vote: WeightedVote
    names: list[str]
    mean: Float[np.ndarray, " column"]
    scale: Float[np.ndarray, " column"]

    def attribute(
        self, table: Float[np.ndarray, "row column"], targets: Int[np.ndarray, " row"]
    ) -> list[list[Attribution]]:
        """For each row: LIME of the vote and of each member, then SHAP of any XGBoost member."""
        members, used, width = self.vote.members_, self._used(), len(self.names)
        results: list[list[Attribution]] = [[] for _ in table]

        def add(
            voter: str, method: str, columns: np.ndarray, weights: np.ndarray, r2: list
        ) -> None:
            names = [self.names[i] for i in columns]
            for result, row, fit in zip(results, weights.tolist(), r2, strict=True):
                result.append(Attribution(voter, method, dict(zip(names, row, strict=True)), fit))

        if len(used) <= MOST_LIME_FEATURES:
            fits = self._lime(table, targets, LIME_SAMPLES)
            if len(members) > 1:
                add("vote", "LIME", used, fits.weights[:, -1], fits.r2[:, -1].tolist())
            for i, member in enumerate(members):
                own = np.isin(used, member.numbers(width))
                add(member.name, "LIME", used[own], fits.weights[:, i, own], fits.r2[:, i].tolist())
        for member in members:
            if isinstance(member.estimator, BoostedTrees):
                shap = member.estimator.shap_values(member.reads(table), targets)
                add(member.name, "SHAP", member.numbers(width), shap, [None] * len(table))
        return results

    def slopes(
        self,
        table: Float[np.ndarray, "row column"],
        targets: np.ndarray,
        span: slice,
        of_softmax: bool,
    ) -> tuple[Float[np.ndarray, "row span"], tuple[str, ...]]:
        """How each row's target class responds to one extractor's columns, and any flag."""
        slopes, used = np.zeros(table.shape, np.float32), self._used()
        logits = span.start + np.array(logit_columns(self.names[span]), int)
        if of_softmax and not len(logits):
            raise UserError(
                "This model's network has no head of its own to explain. Choose the method "
                "hirescam or gradcam."
            )
        only = self.vote.members_[0].estimator if len(self.vote.members_) == 1 else None
        is_exact = of_softmax or isinstance(only, Softmax)
        if len(logits) and (
            is_exact or (len(used) > MOST_LIME_FEATURES and not isinstance(only, BoostedTrees))
        ):
            slopes[np.arange(len(table)), logits[targets]] = 1
            return slopes[:, span], () if is_exact else ("softmax_map",)
        if isinstance(only, BoostedTrees):
            rows = table[:, used]
            shap = only.shap_values(rows, targets)
            slopes[:, used] = slopes_from_shap(shap, rows, self.mean[used], self.scale[used])
        else:
            # A map pools many features' errors, so it needs few samples.
            weights = self._lime(table, targets, 2 * len(used) + 64).weights[:, -1]
            slopes[:, used] = weights / np.where(self.scale[used] > 0, self.scale[used], 1)
        return slopes[:, span], ()

    def _used(self) -> Int[np.ndarray, " used"]:
        return np.unique(
            np.concatenate([one.numbers(len(self.names)) for one in self.vote.members_])
        )

    def _lime(self, table: np.ndarray, targets: np.ndarray, n_samples: int) -> Surrogates:
        used = self._used()
        poll = self.vote.narrowed(used).poll
        return explain_rows(
            poll, table[:, used], self.scale[used], targets, n_samples=n_samples, thread_safe=True
        )
