"""Fits a config's parts, one after another, on rows that are not for testing."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from bt_jax.classifiers.catalogue import CLASSIFIERS
from bt_jax.classifiers.vote import WeightedVote
from bt_jax.core.devices import when_xla_compiles
from bt_jax.core.errors import UserError
from bt_jax.core.process import with_stack_room
from bt_jax.evaluation.calibration import fit_temperature, temper
from bt_jax.evaluation.conformal import fit_threshold
from bt_jax.evaluation.familiarity import Familiarity
from bt_jax.evaluation.metrics import headline
from bt_jax.pipeline import parts
from bt_jax.pipeline.config import member_kinds, names_in
from bt_jax.pipeline.extractors import extractor_kind
from bt_jax.pipeline.model import Model
from bt_jax.pipeline.selecting import select
from bt_jax.pipeline.study import Training, reserve_conformal_rows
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
    partition, reserved = reserve_conformal_rows(config, study, training.partition)
    training = replace(training, partition=partition)
    labels, groups = study.dataset.labels, study.groups.group
    rows = seen = partition.seen
    meanwhile = ThreadPoolExecutor(2)
    familiarity = meanwhile.submit(lambda: Familiarity.fit(study.familiar_examples(seen)))
    extractors = [extractor_kind(k).fit(config, training) for k in names_in(config.extractors)]
    names = [name for extractor in extractors for name in extractor.names]
    learned = any(extractor.learns for extractor in extractors)
    reads_logits_alone = member_kinds(config) == ["softmax"]
    if only_to_score and learned and reads_logits_alone:
        firsts = np.unique(labels[partition.train], return_index=True)[1]  # The vote's minimum.
        rows = np.union1d(partition.train[firsts], partition.validation)
    unread = np.union1d(partition.test, np.setdiff1d(seen, rows))
    tables = [study.features(extractor, unread) for extractor in extractors]
    table = tables[0] if len(tables) == 1 else np.hstack(tables)

    # After an extractor that learned, choices are made on the validation rows, which it never
    # saw. Otherwise those join the training rows, and grouped folds make the choices.
    held_out = np.isin(rows, partition.validation) if learned else None
    choosing = partition.validation if learned else rows

    record: dict[str, Any] = {"history": [e for one in extractors for e in one.history]}
    kept = list(range(len(names)))
    if config.selection.name != "none":
        keys = [extractor.key for extractor in extractors]
        rehearse = partial(_rehearse, config, len(study.dataset.classes))
        with when_xla_compiles(lambda: meanwhile.submit(with_stack_room, rehearse)):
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


def _rehearse(config: ConfigDict, n_classes: int) -> None:
    for kind in member_kinds(config):
        first_point = {name: values[0] for name, values in config.grids[kind].items()}
        CLASSIFIERS[kind]().set_params(**first_point).rehearse(n_classes)
