"""Builds the selector and the vote's members from a config."""

from collections.abc import Iterable, Sequence
from typing import Any

from ml_collections import ConfigDict
from sklearn.model_selection import ParameterGrid

from bt_jax.classifiers.catalogue import CLASSIFIERS
from bt_jax.classifiers.tuning import configured
from bt_jax.classifiers.vote import Member
from bt_jax.core.errors import UserError
from bt_jax.pipeline.config import names_in
from bt_jax.pipeline.extractors import LOGIT, family_of
from bt_jax.selection import IGWOSelector


def selector(config: ConfigDict, names: Sequence[str]) -> IGWOSelector:
    settings: dict[str, Any] = config.selection.to_dict()
    del settings["name"]
    families = list(map(family_of, names)) if settings.pop("per_family") else None
    return IGWOSelector(**settings, random_state=config.seed, families=families)


def members(config: ConfigDict, names: Sequence[str], kept: Iterable[int]) -> list[Member]:
    """Each member, with the columns of `names` that it reads among those `kept`."""
    kept = [i for i in kept if family_of(names[i]) != LOGIT]
    built = []
    for spec in names_in(config.classifier.members):
        kind, _, wanted = spec.partition(":")
        if kind == "softmax":
            columns = [i for i, name in enumerate(names) if family_of(name) == LOGIT]
        else:
            columns = [i for i in kept if not wanted or family_of(names[i]) in wanted.split("+")]
        if not columns or not set(filter(None, wanted.split("+"))) <= set(map(family_of, names)):
            raise UserError(
                f"--config.classifier.members: {spec!r} names features that the run lacks. The "
                f"families are {', '.join(dict.fromkeys(family_of(names[i]) for i in kept))}, "
                "and softmax needs the cnn extractor."
            )
        grid = config.grids[kind].to_dict()
        built.append(Member(spec, CLASSIFIERS[kind](config.seed), grid, columns))
    return built


def check_members(built: Sequence[Member]) -> None:
    for member in built:
        try:
            for point in ParameterGrid(member.grid):
                configured(member.estimator, point)
        except (TypeError, ValueError) as error:
            raise UserError(f"--config.grids.{member.name.partition(':')[0]}: {error}") from None
