"""What the scripts share: their configs, their splits, and fits that are kept for one another."""

import argparse
import functools
import inspect
import json
import logging
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from ml_collections import ConfigDict

from bt_jax import runs
from bt_jax.core import devices
from bt_jax.core.errors import UserError
from bt_jax.core.store import Store, code_key, stage_key
from bt_jax.data.groups import Groups
from bt_jax.data.splits import Partition, make_split
from bt_jax.pipeline.checks import check_config
from bt_jax.pipeline.config import load_config, names_in
from bt_jax.pipeline.fitting import Fit, fit
from bt_jax.pipeline.study import Study, Training, open_training_study
from experiments.answers import Answers

log = logging.getLogger("bt_jax.experiments")

_CONFIGS = Path(__file__).parents[1] / "configs"  # The clone's, whether or not it is installed.

Arrays = dict[str, np.ndarray]
Settings = Mapping[str, str]  # By dotted key, and spelt as on the command line.


@dataclass
class Lab:
    flags: argparse.Namespace
    overrides: dict[str, str]
    notes: dict[str, None] = field(default_factory=dict)  # On the data and its splits, each once.
    _studies: dict[tuple[int, ...], Study] = field(default_factory=dict)

    def config(self, spec: str, usual: Settings, fixed: Settings) -> ConfigDict:
        """`spec` with more settings. The user may change the `usual` ones, but not the `fixed`."""
        if taken := self.overrides.keys() & {*fixed, "extractors", "data.split"}:
            raise UserError(f"This experiment sets --config.{min(taken)} itself. Leave it out.")
        name, _, variant = spec.partition(":")
        file = f"{_CONFIGS / name}.py{variant and ':'}{variant}"
        config = load_config(file, {**usual, **self.overrides, **fixed})
        check_config(config)
        return config

    def study(self, config: ConfigDict) -> Study:
        sizes = tuple(config[name].size for name in names_in(config.extractors))
        if sizes not in self._studies:
            self._studies[sizes] = study = open_training_study(config)
            self.notes |= dict.fromkeys(study.notes)
        return self._studies[sizes]

    def partitions(
        self,
        title: str,
        config: ConfigDict,
        kind: str,
        *,
        afresh: bool = False,
        groups: Groups | None = None,
    ) -> list[Partition]:
        """`data.n_repeats` splits, or rounds of folds. `afresh` ignores the data's own."""
        study, data = self.study(config), config.data
        draw = functools.partial(
            make_split,
            replace(study.dataset, splits=None, folds=None) if afresh else study.dataset,
            groups or study.groups,
            kind=kind,
            test_fraction=data.test_fraction,
            validation_fraction=data.validation_fraction,
            n_folds=data.n_folds,
            n_repeats=data.n_repeats,
        )
        first = draw(seed=data.split_seed)
        label = title if first.folds or data.n_repeats == 1 else f"{title}, first split"
        # No model is saved here, which is all that a split's last note on folds is about.
        self.notes[f"{label}: {' '.join(first.notes[:-1] if first.folds else first.notes)}"] = None
        if first.folds:
            return [partition for folds in first.folds for partition in folds]
        later = range(data.split_seed + 1, data.split_seed + data.n_repeats)
        return [first.final, *(draw(seed=seed).final for seed in later)]

    def keep(
        self, name: str, config: ConfigDict, compute: Callable[[], Arrays], *inputs: Any
    ) -> Arrays:
        """What `compute` returns, which is kept in OUTPUT/runs/NAME for as long as it holds."""
        key = stage_key(
            config.to_dict() | {"data": config.data.split_seed},
            [self.study(config).fingerprint, inputs],
            [_library_key(), inspect.getsource(compute), devices.describe()],
        )
        return Store(self.flags.output / "runs").arrays(name, key, compute)

    def measure(
        self,
        name: str,
        config: ConfigDict,
        partition: Partition,
        measure: Callable[[Fit, Partition], Arrays],
        *inputs: Any,
    ) -> Arrays:
        """Fits `config`, and keeps what `measure` finds. `inputs` are all else that it reads."""

        def compute() -> Arrays:
            log.info("Fitting %s", name)
            # With no test rows named, the fit's table holds the features of every row.
            rows = replace(partition, test=partition.test[:0])
            key = stage_key(runs.without_path(config.to_dict()), vars(partition))
            checkpoints = self.flags.output / "runs" / name / runs.CHECKPOINTS / key
            fitted = fit(config, Training(self.study(config), rows, checkpoints))
            shutil.rmtree(checkpoints, ignore_errors=True)
            return measure(fitted, partition)

        return self.keep(name, config, compute, vars(partition), inspect.getsource(measure), inputs)

    def test(
        self, name: str, config: ConfigDict, partitions: Sequence[Partition]
    ) -> dict[str, Answers]:
        """The answers of each member, and of the "vote", on the test rows of all `partitions`."""
        fits = [self.measure(name, config, partition, _poll) for partition in partitions]
        history = json.loads(fits[0]["history"].item())
        return {
            voter: Answers.of(
                self.study(config), partitions, [one["poll"][:, i] for one in fits], history
            )
            for i, voter in enumerate([*names_in(config.classifier.members), "vote"])
        }

    def describe(self) -> str:
        data = next(iter(self._studies.values())).dataset
        source = "synthetic phantoms" if data.synthetic else self.overrides["data.path"]
        hardware = f"{devices.describe()}, {joblib.cpu_count()} CPU cores"
        return f"Data: {source}, {len(data.rows):,} images. Hardware: {hardware}."


def _poll(fitted: Fit, partition: Partition) -> Arrays:
    return {
        "poll": fitted.model.vote.poll(fitted.table[partition.test]),
        "history": np.array([json.dumps(fitted.record["history"])]),
    }


_library_key = functools.cache(lambda: code_key("."))
