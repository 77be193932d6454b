"""Refuses a config whose values cannot work, before any long stage starts."""

from ml_collections import ConfigDict

from bt_jax.classifiers.catalogue import CLASSIFIERS
from bt_jax.core import devices
from bt_jax.core.errors import UserError
from bt_jax.data import splits
from bt_jax.pipeline import parts
from bt_jax.pipeline.config import member_kinds, names_in
from bt_jax.pipeline.extractors import KINDS, extractor_kind, logit_columns
from bt_jax.pipeline.limits import BELOW_ONE, check_choices, check_names, check_ranges

_RANGES = {
    "seed": (0, 2**31 - 1),
    "data.split_seed": (0, 2**63 - 1),
    "data.test_fraction": (0.001, BELOW_ONE),
    "data.validation_fraction": (0.001, BELOW_ONE),
    "data.n_folds": (2, 10_000),
    "data.n_repeats": (1, 10_000),
    "data.n_phantoms": (64, 1_000_000),
    "selection.most_rows": (100, 2**31 - 1),
    "classifier.n_folds": (2, 100),
    "trust.coverage": (0.5, BELOW_ONE),
    "trust.conformal_groups": (0, 1_000_000),
    "trust.deletion_images": (0, 10_000),
}


def check_config(config: ConfigDict) -> None:
    devices.claim_devices()  # A part's own checks may start JAX.
    check_ranges(config, _RANGES)
    check_choices(config, {"data.split": splits.KINDS, "selection.name": ("none", "igwo")})
    extractors = names_in(config.extractors)
    check_names("extractors", extractors, KINDS)
    members = member_kinds(config)
    check_names("classifier.members", members, CLASSIFIERS)
    outlines = {name: extractor_kind(name).outline(config) for name in extractors}
    names = [column for outline in outlines.values() for column in outline]
    if members == ["softmax"]:
        _refuse_unread(config, outlines)
    parts.check_members(parts.members(config, names, range(len(names))))
    if config.selection.name != "none":
        parts.selector(config, names).check_settings()


def _refuse_unread(config: ConfigDict, outlines: dict[str, list[str]]) -> None:
    """A part that changed nothing would still be named in the report, as if it had helped."""
    unread = [name for name, outline in outlines.items() if not logit_columns(outline)]
    unread += [config.selection.name] * (config.selection.name != "none")
    if unread:
        raise UserError(
            f"softmax reads only a network's own outputs, so {unread[0]} would change nothing. "
            "Name a classifier that reads features, as in --config.classifier.members=svm."
        )
