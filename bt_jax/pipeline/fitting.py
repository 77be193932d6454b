"""Fits a config's parts, one after another, on rows that are not for testing."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from bt_jax.classifiers.vote import WeightedVote
from bt_jax.core.errors import UserError
from bt_jax.core.progress import progress
from bt_jax.core.store import code_key, stage_key
from bt_jax.core.views import THUMBNAIL
from bt_jax.data.chunks import CHUNK
from bt_jax.data.splits import Partition, reserve_groups
from bt_jax.evaluation.calibration import fit_temperature, temper
from bt_jax.evaluation.conformal import fit_threshold, groups_needed
from bt_jax.evaluation.familiarity import Familiarity
from bt_jax.evaluation.metrics import headline
from bt_jax.pipeline import parts
from bt_jax.pipeline.config import member_kinds, names_in
from bt_jax.pipeline.extractors import Extractor, extractor_kind
from bt_jax.pipeline.model import Model
from bt_jax.pipeline.selecting import select
from bt_jax.pipeline.study import Study, Training
from bt_jax.pipeline.trust import Trust


@dataclass(frozen=True)
class Fit:
    model: Model
    # Each row's features, named by `model.names`. A network trained for this partition leaves NaN
    # for the test rows, which must pass through it later for their maps.
    table: Float[np.ndarray, "row column"]
    record: dict[str, Any]  # What was learned and chosen, for metrics.json.


def fit(config: ConfigDict, training: Training, *, only_to_score: bool = False) -> Fit:
    """With `only_to_score`, training rows that no classifier would read stay NaN in the table."""
    study = training.study
    reserved = conformal_rows(config, study, training.partition)
    tuning = np.setdiff1d(training.partition.validation, reserved)
    partition = replace(training.partition, validation=tuning)
    training = replace(training, partition=partition)
    labels, groups = study.dataset.labels, study.groups.group
    rows = seen = np.union1d(partition.train, partition.validation)
    familiarity = ThreadPoolExecutor(1).submit(_familiarity, study, seen)  # While XLA compiles.
    extractors = [extractor_kind(k).fit(config, training) for k in names_in(config.extractors)]
    names = [name for extractor in extractors for name in extractor.names]
    learned = any(extractor.learns for extractor in extractors)
    reads_logits_alone = member_kinds(config) == ["softmax"]
    if only_to_score and learned and reads_logits_alone:
        firsts = np.unique(labels[partition.train], return_index=True)[1]  # The vote's minimum.
        rows = np.union1d(partition.train[firsts], partition.validation)
    unread = np.union1d(partition.test, np.setdiff1d(seen, rows))
    tables = [_export(extractor, study, unread) for extractor in extractors]
    table = tables[0] if len(tables) == 1 else np.hstack(tables)

    # After an extractor that learned, choices are made on the validation rows, which it never
    # saw. Otherwise those join the training rows, and grouped folds make the choices.
    held_out = np.isin(rows, partition.validation) if learned else None
    choosing = partition.validation if learned else rows

    record: dict[str, Any] = {"history": [e for one in extractors for e in one.history]}
    kept = list(range(len(names)))
    if config.selection.name != "none":
        keys = [extractor.key for extractor in extractors]
        record["selection"] = select(config, study, table, names, choosing, keys)
        kept = record["selection"].pop("columns")

    with study.stopwatch.stage("Classifier") as lap:
        vote = WeightedVote(
            parts.members(config, names, kept), config.classifier.n_folds, config.seed
        )
        features = table[rows]
        try:
            vote.fit(features, labels[rows], groups[rows], held_out)
        except ValueError as error:  # How every estimator refuses a setting, or too few rows.
            cause = str(error).splitlines()[0]
            raise UserError(f"Cannot fit the classifier: {cause} Check --config.grids.") from None
        lap.device = ", ".join(
            f"{one.name} on {getattr(one.estimator, 'device_', 'cpu')}" for one in vote.members_
        )
    record["members"] = {
        member.name: {"weight": weight, "grid": [trial._asdict() for trial in trials]}
        for member, weight, trials in zip(vote.members_, vote.weights_, vote.trials_, strict=True)
    }
    record["chosen_on"] = "validation rows" if learned else "grouped folds"
    with study.stopwatch.stage("Calibration"):
        unseen, answers = rows[vote.held_out_rows_], vote.held_out_answers_
        temperature = fit_temperature(answers, labels[unseen], groups[unseen])
        record["validation"] = headline(labels[unseen], temper(answers, temperature))
        threshold = 0.0
        if len(reserved):
            calibrated = temper(vote.predict_proba(table[reserved]), temperature)
            own = calibrated[np.arange(len(reserved)), labels[reserved]]
            threshold = fit_threshold(own, groups[reserved], config.trust.coverage)
        trust = Trust(
            temperature=temperature,
            coverage=config.trust.coverage,
            threshold=threshold,
            n_groups=len(np.unique(groups[reserved])),
            familiarity=familiarity.result(),
        )
    model = Model(
        classes=study.dataset.classes,
        extractors=extractors,
        vote=vote,
        mean=features.mean(0),
        # In parts, because `std` copies what it reads, and a table can fill much of the memory.
        scale=np.concatenate([part.std(0) for part in np.array_split(features, 16, axis=1)]),
        synthetic=study.dataset.synthetic,
        trust=trust,
    )
    return Fit(model, table, record)


def conformal_rows(config: ConfigDict, study: Study, partition: Partition) -> np.ndarray:
    """The validation rows that set the prediction sets' threshold, and serve for nothing else."""
    return reserve_groups(
        study.dataset.labels,
        study.groups.group,
        partition,
        least=groups_needed(config.trust.coverage),
        most=config.trust.conformal_groups,
        seed=config.data.split_seed,
    )


def _familiarity(study: Study, rows: np.ndarray) -> Familiarity:
    if not (blank := study.decoded.blank[rows]).all():
        rows = rows[~blank]
    return Familiarity.fit(study.decoded.pixels[THUMBNAIL][rows], study.groups.group[rows])


def _export(extractor: Extractor, study: Study, unread: np.ndarray) -> np.ndarray:
    pixels = study.decoded.pixels[extractor.view]
    rows = np.arange(len(pixels))
    if extractor.learns and extractor.has_map:  # Other tables serve every split, so are kept whole.
        rows = np.setdiff1d(rows, unread)

    def build(folder: Path) -> None:
        table = np.full((len(pixels), len(extractor.names)), np.nan, np.float32)
        with progress(None, "Features", total=len(rows)) as bar:
            for chunk in np.split(rows, range(CHUNK, len(rows), CHUNK)):
                table[chunk] = extractor.extract(pixels[chunk]).columns
                bar.update(len(chunk))
        np.save(folder / "table.npy", table)

    key = stage_key(extractor.key, study.decoded.key, rows, code_key("core", "data"))
    folder = study.stored("Feature export", "features", key, build)
    # Copied on writing, so that filling in the test rows leaves the store as it is.
    return np.load(folder / "table.npy", mmap_mode="c")
