"""Scores models on labelled rows, and writes the predictions, metrics and report."""

import itertools
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bt_jax import runs
from bt_jax.core import devices
from bt_jax.core.progress import progress
from bt_jax.core.tables import write_csv
from bt_jax.data.readers import read_slices
from bt_jax.evaluation.metrics import accuracy_of, score
from bt_jax.pipeline.model import Model
from bt_jax.pipeline.predictions import Columns, Prediction, predict_decoded
from bt_jax.pipeline.study import Study
from bt_jax.report.run import Example, write_run_page

_EXAMPLES = 6  # Of right predictions, and as many of wrong ones.
_SAMPLES_PER_CLASS = 10


def overlap_subsets(has_relative: np.ndarray, has_copy: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "with_relative_in_training": has_relative,
        "without_relative_in_training": ~has_relative,
        "with_copy_in_training": has_copy,
        "without_copy_in_training": ~has_copy,
    }


@dataclass
class Scorecard:
    """Gathers the predictions of one model, or of one model for each fold."""

    study: Study
    labels: np.ndarray  # Of the study's rows, as indices into the models' classes.
    predictions: dict[int, Prediction] = field(default_factory=dict)
    examples: list[Example] = field(default_factory=list)

    def add(self, model: Model, test: np.ndarray, n_folds: int = 1) -> None:
        rows = self.study.dataset.rows
        with self.study.stopwatch.stage("Prediction and explanation") as lap:
            lap.device = devices.describe()
            made = predict_decoded(model, rows, self.study.decoded, test)
            shown = progress(made, "Predicting", total=len(test))
            self.predictions |= zip(test.tolist(), shown, strict=True)
            is_right = self.probabilities(test).argmax(1) == self.labels[test]
            quota = -(-_EXAMPLES // n_folds)
            chosen = [
                i for side in (test[is_right], test[~is_right]) for i in self._mix(side)[:quota]
            ]
            slices = list(read_slices(rows[i] for i in chosen))
            explanations = model.explain_slices(slices, "classifier")
            for i, picture, one in zip(chosen, slices, explanations, strict=True):
                example = Example(
                    name=Path(rows[i].path).name,
                    label=model.classes[self.labels[i]],
                    predicted=model.classes[one.probabilities.argmax()],
                    probability=float(one.probabilities.max()),
                    image=picture.pixels,
                    heat=one.heat,
                    flags=one.flags,
                    bars=one.attributions[0].top(6) if one.attributions else [],
                    r2=one.attributions[0].r2 if one.attributions else None,
                )
                self.examples.append(example)

    @property
    def tested(self) -> np.ndarray:
        return np.array(sorted(self.predictions))

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        return np.stack([self.predictions[i].probabilities for i in rows])

    def metrics(self, model: Model, subsets: dict[str, np.ndarray]) -> dict[str, Any]:
        """`subsets` are masks over the study's rows, each of which gets its own accuracy."""
        tested, groups = self.tested, self.study.groups.group
        labels, probabilities = self.labels[tested], self.probabilities(tested)
        with self.study.stopwatch.stage("Metrics"):
            metrics = score(labels, probabilities, groups[tested], model.classes)
        metrics["synthetic"] = model.synthetic
        metrics["patients_known"] = self.study.dataset.patients is not None and bool(
            (self.study.dataset.patients >= 0).all()
        )
        metrics["subsets"] = {
            name: accuracy_of(labels[mask[tested]], probabilities[mask[tested]])
            for name, mask in subsets.items()
        }
        return metrics

    def write(self, model: Model, metrics: dict[str, Any], folder: Path, title: str) -> None:
        tested, laps = self.tested, self.study.stopwatch.laps
        columns = Columns.of(model, self.study.dataset.rows, has_labels=True)
        cells = (columns.cells(self.predictions[i], model.classes[self.labels[i]]) for i in tested)
        write_csv(folder / "predictions.csv", columns.header(), cells)
        metrics["timings"] = {name: asdict(lap) for name, lap in laps.items()}
        thumbnails = self.study.decoded.pixels[model.views[0]]
        samples = {
            name: thumbnails[self._mix(np.flatnonzero(self.labels == i))[:_SAMPLES_PER_CLASS]]
            for i, name in enumerate(model.classes)
            if (self.labels == i).any()
        }
        write_run_page(folder / "report.html", title, metrics, samples, self.examples)
        runs.write_json(folder / "metrics.json", metrics)

    def _mix(self, rows: np.ndarray) -> list[int]:
        """The rows in a random order that takes the classes in turn. Nothing is picked by merit."""
        by_class = defaultdict(list)
        for row in np.random.default_rng(0).permutation(rows).tolist():
            by_class[self.labels[row]].append(row)
        turns = itertools.zip_longest(*by_class.values())
        return [row for turn in turns for row in turn if row is not None]
