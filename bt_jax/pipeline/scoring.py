"""Scores models on labelled rows, and writes the predictions, metrics and report."""

import itertools
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from bt_jax import runs
from bt_jax.core import devices
from bt_jax.core.progress import progress
from bt_jax.core.tables import write_csv
from bt_jax.data.readers import read_slices
from bt_jax.evaluation.calibration import referral_curve, reliability
from bt_jax.evaluation.conformal import score_sets
from bt_jax.evaluation.metrics import accuracy_of, score, score_patients
from bt_jax.pipeline.attribution import DEFAULT_METHOD
from bt_jax.pipeline.explanation_scores import ExplanationScores
from bt_jax.pipeline.model import Model
from bt_jax.pipeline.predictions import Columns, Prediction, assess_decoded
from bt_jax.pipeline.study import Study
from bt_jax.pipeline.trust import DOUBTS, Trust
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


class Scorecard:
    """Gathers the predictions of one model, or of one model for each fold.

    `labels` are of the study's rows, as indices into the models' classes.
    """

    def __init__(self, study: Study, labels: np.ndarray, deletion_images: int) -> None:
        self.study, self.labels, self.deletion_images = study, labels, deletion_images
        self.predictions: dict[int, Prediction] = {}
        self.votes: dict[int, np.ndarray] = {}
        self.trusts: list[Trust] = []
        self.examples: list[Example] = []
        self.explanations = ExplanationScores(study.dataset)

    def add(
        self, model: Model, test: np.ndarray, table: np.ndarray | None = None, n_folds: int = 1
    ) -> None:
        """`table` is a `Fit`'s, whose test rows this fills in."""
        self.trusts.append(model.trust)
        with self.study.stopwatch.stage("Prediction and explanation") as lap:
            lap.device = devices.describe()
            made = assess_decoded(model, self.study.decoded, test, table)
            for i, one in progress(made, "Predicting", total=len(test)):
                self.predictions[i] = Prediction.of(self.study.dataset.rows[i], one)
                self.votes[i] = one.votes
                self.explanations.compare_with_mask(i, one.heat)
                if table is not None:
                    table[i] = one.features
            self._add_examples(model, test, table, -(-_EXAMPLES // n_folds))
        with self.study.stopwatch.stage("Testing the explanations") as lap:
            lap.device = devices.describe()
            diagnosed = [i for i in self._mix(test) if not self.predictions[i].doubt]
            self.explanations.probe(model, diagnosed[: -(-self.deletion_images // n_folds)], table)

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
            patients = self.study.dataset.patients
            if patients is not None and len(known := tested[patients[tested] >= 0]):
                metrics["patients"] = score_patients(
                    self.labels[known],
                    self.probabilities(known),
                    patients[known],
                    groups[known],
                    model.classes,
                )
        metrics["synthetic"] = model.synthetic
        metrics["patients_known"] = patients is not None and bool((patients >= 0).all())
        metrics["subsets"] = {
            name: accuracy_of(labels[mask[tested]], probabilities[mask[tested]], model.classes)
            for name, mask in subsets.items()
        }
        metrics["notes"] = [*model.notes, *self._trust_notes(model)]
        return metrics | self._trust_metrics(model) | {"explanations": self.explanations.summary()}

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

    def _trust_notes(self, model: Model) -> list[str]:
        """Those of the saved model, or else of the folds' models."""
        short = [trust for trust in self.trusts if trust.notes]
        if model.trust.notes or not short:
            return list(model.trust.notes)
        return [f"In {len(short)} of the folds: {note}" for note in short[0].notes]

    def _trust_metrics(self, model: Model) -> dict[str, Any]:
        tested = self.tested
        labels, probabilities = self.labels[tested], self.probabilities(tested)
        made = [self.predictions[i] for i in tested]
        sets = np.array([[name in one.prediction_set for name in model.classes] for one in made])
        return {
            "calibration": {
                **reliability(labels, probabilities),
                "before": reliability(labels, np.stack([self.votes[i] for i in tested])),
                "temperatures": [trust.temperature for trust in self.trusts],
            },
            "prediction_sets": {
                "target": model.trust.coverage,
                **score_sets(labels, sets, self.study.groups.group[tested]),
                "conformal_groups": [trust.n_groups for trust in self.trusts],
            },
            "referral": referral_curve(labels, probabilities),
            "flagged": {doubt: sum(one.doubt == doubt for one in made) for doubt in DOUBTS},
        }

    def _add_examples(
        self, model: Model, test: np.ndarray, table: np.ndarray | None, quota: int
    ) -> None:
        rows = self.study.dataset.rows
        is_right = self.probabilities(test).argmax(1) == self.labels[test]
        chosen = [i for side in (test[is_right], test[~is_right]) for i in self._mix(side)[:quota]]
        slices = list(read_slices(rows[i] for i in chosen))
        known = None if table is None else table[chosen]
        explanations = model.explain_slices(slices, DEFAULT_METHOD, known)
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

    def _mix(self, rows: np.ndarray) -> list[int]:
        """The rows in a random order that takes the classes in turn. Nothing is picked by merit."""
        by_class = defaultdict(list)
        for row in np.random.default_rng(0).permutation(rows).tolist():
            by_class[self.labels[row]].append(row)
        turns = itertools.zip_longest(*by_class.values())
        return [row for turn in turns for row in turn if row is not None]
