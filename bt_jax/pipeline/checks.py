"""Refuses a config whose values cannot work, before any long stage starts."""

from ml_collections import ConfigDict

from bt_jax.classifiers.catalogue import CLASSIFIERS
from bt_jax.pipeline import parts
from bt_jax.pipeline.config import names_in
from bt_jax.pipeline.extractors import KINDS, extractor_kind
from bt_jax.pipeline.limits import BELOW_ONE, check_choices, check_names, check_ranges

_RANGES = {
    "seed": (0, 2**31 - 1),
    "data.n_phantoms": (64, 1_000_000),
    "classifier.n_folds": (2, 100),
    "trust.coverage": (0.5, BELOW_ONE),
    "trust.conformal_groups": (0, 1_000_000),
    "trust.deletion_images": (0, 10_000),
}


def check_config(config: ConfigDict) -> None:
    check_ranges(config, _RANGES)
    check_choices(config, {"selection.name": ("none", "igwo")})
    extractors = names_in(config.extractors)
    check_names("extractors", extractors, KINDS)
    members = [member.partition(":")[0] for member in names_in(config.classifier.members)]
    check_names("classifier.members", list(dict.fromkeys(members)), CLASSIFIERS)
    names = [column for name in extractors for column in extractor_kind(name).outline(config)]
    parts.check_members(parts.members(config, names, range(len(names))))
    if config.selection.name != "none":
        parts.selector(config, names).check_settings()
