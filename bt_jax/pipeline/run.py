"""One whole run: from a config to a finished run folder."""

import json
import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

import bt_jax
from bt_jax import runs
from bt_jax.classifiers.softmax import mean_logits
from bt_jax.core import devices
from bt_jax.core.versions import installed_versions
from bt_jax.data.splits import Partition, Split
from bt_jax.evaluation.metrics import confusion_matrix
from bt_jax.pipeline import exports
from bt_jax.pipeline.checks import check_config
from bt_jax.pipeline.extractors import logit_columns
from bt_jax.pipeline.fitting import Fit, fit
from bt_jax.pipeline.scoring import Scorecard, overlap_subsets
from bt_jax.pipeline.storage import save_model
from bt_jax.pipeline.study import (
    Study,
    Training,
    open_training_study,
    reserve_conformal_rows,
    split_study,
)

log = logging.getLogger(__name__)

_LIBRARIES = ("jax", "flax", "optax", "xgboost", "scikit-learn", "tensorflow", "numpy", "pillow")
_ROWS_FOR_TOP_FEATURES = 16


def train_and_evaluate(config: ConfigDict, workdir: Path | None = None, name: str = "run") -> Path:
    """Runs or resumes `config`, and returns its folder.

    Without `workdir`, that is in ./runs, named so that the same call finds it again.
    """
    check_config(config)
    settings = config.to_dict()
    if config.data.path is None:
        log.info("No data path was given, so this run is on synthetic phantoms.")
    elif config.data.path:
        runs.keep_out_of_data("--workdir", workdir or runs.DEFAULT_PARENT, [config.data.path])
    study = open_training_study(config)
    split = split_study(study, config)
    workdir = workdir or runs.default_folder(name, settings, study.fingerprint)
    record = {
        "config": settings,
        "data_fingerprint": study.fingerprint,
        "synthetic": study.dataset.synthetic,
        "versions": {"bt_jax": bt_jax.__version__, **installed_versions(_LIBRARIES)},
        "devices": devices.describe(),
    }
    with runs.claim(workdir, record):
        if runs.is_finished(workdir):
            log.info("%s is already finished.", workdir)
        else:
            _run(config, study, split, workdir, name)
    return workdir


def read_metrics(workdir: Path) -> dict[str, Any]:
    return json.loads((workdir / "metrics.json").read_text())


def _run(config: ConfigDict, study: Study, split: Split, workdir: Path, name: str) -> None:
    labels = study.dataset.labels
    notes = [*study.notes, *split.notes]
    for note in notes:
        log.info(note)
    _, reserved = reserve_conformal_rows(config, study, split.final)
    exports.write_split(workdir / "split.csv", study, split, reserved)

    def fit_on(partition: Partition) -> Fit:
        training = Training(study, partition, workdir / runs.CHECKPOINTS)
        return fit(config, training, only_to_score=partition is not split.final)

    card = Scorecard(study, labels, config.trust.deletion_images)
    # For each round of tests, each voter's predicted class for every row.
    rounds: list[dict[str, np.ndarray]] = []
    for number, partitions in enumerate(split.folds or [[split.final]]):
        rounds.append(defaultdict(lambda: np.zeros(len(labels), int)))
        for fold, partition in enumerate(partitions):
            if split.folds:
                log.info("Round %d, fold %d of %d", number + 1, fold + 1, len(partitions))
            if number == 0:
                fitted = fit_on(partition)
                card.add(fitted.model, partition.test, fitted.table, len(partitions))
            else:  # No maps are made, so the test rows are exported with the rest.
                fitted = fit_on(replace(partition, test=partition.test[:0]))
            for voter, predicted in _each_voter(fitted, partition.test).items():
                rounds[-1][voter][partition.test] = predicted
    if split.folds:
        log.info("Fitting the saved model, with no fold held out")
        fitted = fit_on(split.final)

    model, tested = fitted.model, card.tested
    subsets = overlap_subsets(split.has_relative, split.has_copy)
    metrics = card.metrics(model, subsets if config.data.split == "published" else {})
    for note in metrics["notes"]:
        log.warning(note)
    metrics["split"] = {"kind": config.data.split, "notes": notes, **exports.counts(study, split)}
    metrics["voters"] = {
        voter: {
            "accuracy": float(np.mean(predicted[tested] == labels[tested])),
            "confusion_matrix": confusion_matrix(
                labels[tested], predicted[tested], len(model.classes)
            ).tolist(),
            "rounds": [float(np.mean(one[voter][tested] == labels[tested])) for one in rounds],
        }
        for voter, predicted in rounds[0].items()
    }
    if len(rounds) > 1:
        final = "vote" if "vote" in rounds[0] else model.vote.members_[0].name
        accuracies = metrics["voters"][final]["rounds"]
        metrics["rounds"] = {"mean_accuracy": float(np.mean(accuracies)), "accuracies": accuracies}
    metrics |= fitted.record
    metrics["top_features"] = _top_features(fitted, study, split.final.validation)
    with study.stopwatch.stage("Saving"):
        exports.write_features(workdir / "features", fitted, study, split, reserved)
        exports.write_signatures(workdir / runs.SIGNATURES, study, split.final)
        save_model(model, workdir / "model", metrics)
    card.write(model, metrics, workdir, name)


def _each_voter(fitted: Fit, rows: np.ndarray) -> dict[str, np.ndarray]:
    """The classes that each member predicts, then the vote, then any network's own head."""
    model, table = fitted.model, fitted.table[rows]
    names = [member.name for member in model.vote.members_]
    names += ["vote"] * (len(names) > 1)
    predicted = dict(zip(names, model.vote.poll(table).argmax(2).T, strict=False))
    if logits := logit_columns(model.names):
        predicted["softmax"] = mean_logits(table[:, logits], len(model.classes)).argmax(1)
    return predicted


def _top_features(fitted: Fit, study: Study, rows: np.ndarray) -> list[dict[str, Any]]:
    """Each voter's ten features with the largest mean absolute attribution."""
    if all(extractor.has_map for extractor in fitted.model.extractors):
        return []
    with study.stopwatch.stage("Top features"):
        table = fitted.table[np.random.default_rng(0).permutation(rows)[:_ROWS_FOR_TOP_FEATURES]]
        by_row = fitted.model.attributor.attribute(table, fitted.model.vote.predict(table))
    summaries = []
    for alike in zip(*by_row, strict=True):
        first = alike[0]
        sizes = np.abs([list(one.weights.values()) for one in alike]).mean(0).tolist()
        ranked = sorted(zip(first.weights, sizes, strict=True), key=lambda item: -item[1])
        r2 = None if first.r2 is None else float(np.mean([one.r2 for one in alike]))
        summaries.append(
            {"voter": first.voter, "method": first.method, "r2": r2, "top": ranked[:10]}
        )
    return summaries
