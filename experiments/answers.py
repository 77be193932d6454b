"""A model's answers on test rows, as cells with intervals and as confusion matrices."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int
from matplotlib.figure import Figure

from bt_jax.core.training import History
from bt_jax.data.splits import Partition
from bt_jax.evaluation.metrics import score
from bt_jax.evaluation.paired import compare
from bt_jax.pipeline.study import Study
from experiments.tables import GAIN, LOSS, SHARE, Cell, Drawing, estimate


@dataclass(frozen=True)
class Answers:
    """One model's probabilities for the test rows of some splits. A row may come up in several."""

    study: Study
    rows: Int[np.ndarray, " answer"]
    splits: Int[np.ndarray, " answer"]
    probabilities: Float[np.ndarray, "answer class"]
    history: History  # Of the first split's network, if any.

    @classmethod
    def of(
        cls,
        study: Study,
        partitions: Sequence[Partition],
        probabilities: Sequence[np.ndarray],
        history: History | None = None,
    ) -> Self:
        rows = np.concatenate([partition.test for partition in partitions])
        splits = np.repeat(np.arange(len(partitions)), list(map(len, probabilities)))
        return cls(study, rows, splits, np.concatenate(probabilities), history or [])

    @property
    def labels(self) -> np.ndarray:
        return self.study.dataset.labels[self.rows]

    @functools.cached_property
    def scores(self) -> dict[str, Any]:
        groups = self.study.groups.group[self.rows]
        return score(self.labels, self.probabilities, groups, self.study.dataset.classes)

    def where(self, kept: Bool[np.ndarray, " answer"]) -> Self:
        rows, splits, probabilities = self.rows[kept], self.splits[kept], self.probabilities[kept]
        return replace(self, rows=rows, splits=splits, probabilities=probabilities)

    def cell(self, metric: str = "accuracy", of_class: str | None = None) -> Cell:
        if not len(self.rows):
            return Cell("no such images")
        scores = self.scores if of_class is None else self.scores["per_class"][of_class]
        axis = LOSS if metric == "log_loss" else SHARE
        return estimate(scores[metric], scores["intervals"][metric], axis)

    def gain_over(self, other: Self) -> Cell:
        """The paired difference in accuracy from a model that answered for the same rows."""
        groups = self.study.groups.group[self.rows]
        both = compare(self.labels, other.probabilities, self.probabilities, groups)
        first, second, *bounds = (100 * number for number in both.differences["accuracy"])
        return estimate(second - first, bounds, GAIN, "+.1f")


def confusions(results: Mapping[str, Mapping[str, Answers]]) -> Drawing:
    """A row of confusion matrices for each protocol, with a column for each model."""

    def draw(figure: Figure) -> None:
        width = max(map(len, results.values()))
        figure.set_size_inches(max(7, 2.2 * width + 1), 2.4 * len(results) + 1.2)
        grid = figure.subplots(len(results), width, squeeze=False, sharex=True, sharey=True)
        for panels, (protocol, models) in zip(grid, results.items(), strict=True):
            panels[0].set_ylabel(f"{protocol}\nTrue class")
            for panel, (name, answers) in zip(panels, models.items(), strict=True):
                counts, classes = answers.scores["confusion_matrix"], answers.scores["classes"]
                panel.imshow(counts, cmap="Blues", vmin=0, vmax=2 * np.max(counts))
                for (true, called), count in np.ndenumerate(counts):
                    panel.text(called, true, str(count), ha="center", va="center", size=8)
                panel.set_title(name, size=10)
        grid[0, 0].set_yticks(range(len(classes)), classes)
        grid[0, 0].set_xticks(range(len(classes)), classes)
        for panel in grid[-1]:
            panel.tick_params("x", rotation=90)
        figure.supxlabel("Predicted class", size=10)

    return draw
