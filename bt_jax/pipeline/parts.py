"""Builds the selector and the vote's members from a config."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from sklearn.base import clone

from bt_jax.classifiers.catalogue import new_classifier
from bt_jax.classifiers.vote import Member
from bt_jax.core.errors import UserError
from bt_jax.pipeline.config import names_in
from bt_jax.pipeline.extractors import LOGIT, family_of, logit_columns
from bt_jax.selection import IGWOSelector


def selector(config: ConfigDict, names: Sequence[str]) -> IGWOSelector:
    settings: dict[str, Any] = config.selection.to_dict()
    del settings["name"], settings["most_rows"]
    families = list(map(family_of, names)) if settings.pop("per_family") else None
    return IGWOSelector(**settings, random_state=config.seed, families=families)


def members(config: ConfigDict, names: Sequence[str], kept: Iterable[int]) -> list[Member]:
    """Each member, with the columns of `names` that it reads among those `kept`."""
    kept = [i for i in kept if family_of(names[i]) != LOGIT]
    families = dict.fromkeys(map(family_of, names))
    built = []
    for spec in names_in(config.classifier.members):
        kind, _, wanted = spec.partition(":")
        if kind == "softmax":
            columns = logit_columns(names)
        else:
            columns = [i for i in kept if not wanted or family_of(names[i]) in wanted.split("+")]
        if not set(filter(None, wanted.split("+"))) <= families.keys() or (
            kind == "softmax" and not columns
        ):
            raise UserError(
                f"--config.classifier.members: {spec!r} names features that the run lacks. The "
                f"families are {', '.join(name for name in families if name != LOGIT)}, and "
                "softmax needs a network: cnn, backbone or lesion."
            )
        if not columns:
            raise UserError(
                f"The selector kept no feature for the member {spec!r}. "
                "Add --config.selection.per_family, which keeps some of every family."
            )
        grid = config.grids[kind].to_dict()
        built.append(Member(spec, new_classifier(kind, config.seed), grid, columns))
    return built


def check_members(built: Sequence[Member]) -> None:
    """Finds a bad grid now, and not once the extractors have trained."""
    toy = np.random.default_rng(0).normal(size=(12, 2)), np.arange(12) % 2
    for member in built:
        for name, values in member.grid.items():
            try:
                if not values or any(isinstance(v, int | float) and not v > 0 for v in values):
                    raise ValueError(f"it needs values, with numbers above 0, and has {values}.")
                for value in values:
                    estimator = clone(member.estimator).set_params(**{name: value})
                    if isinstance(value, str):  # Estimators check a choice only as they fit.
                        estimator.fit(*toy)
            except (TypeError, ValueError) as error:
                kind = member.name.partition(":")[0]
                raise UserError(f"--config.grids.{kind}.{name}: {error}") from None
