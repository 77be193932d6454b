"""Refuses a config whose values cannot work, before any long stage starts."""

import functools
import importlib.util
import math
import operator
from collections.abc import Collection
from typing import Any

from ml_collections import ConfigDict

from bt_jax.classifiers.catalogue import CLASSIFIERS
from bt_jax.core.errors import UserError
from bt_jax.core.training import SCHEDULES
from bt_jax.data.feeding import FEEDS
from bt_jax.nets.paper_cnn import FIELD, PaperCNN
from bt_jax.pipeline import parts
from bt_jax.pipeline.config import names_in
from bt_jax.pipeline.extractors import KINDS, extractor_kind

_BELOW_ONE = math.nextafter(1, 0)
_RANGES = {
    "seed": (0, 2**31 - 1),
    "data.n_phantoms": (64, 1_000_000),
    "cnn.size": (FIELD, 1024),
    "cnn.conv_dropout": (0, _BELOW_ONE),
    "cnn.dense_dropout": (0, _BELOW_ONE),
    "train.epochs": (1, 100_000),
    "train.batch_size": (1, 4096),
    "train.learning_rate": (0, math.inf),
    "train.weight_decay": (0, math.inf),
    "train.label_smoothing": (0, _BELOW_ONE),
    "augment.rotation": (0, 180),
    "augment.shift": (0, _BELOW_ONE),
    "augment.shear": (0, 60),
    "augment.zoom": (0, _BELOW_ONE),
    "classifier.n_folds": (2, 100),
}
_CHOICES: dict[str, Collection[str]] = {
    "cnn.tap": PaperCNN.TAPS,
    "train.schedule": SCHEDULES,
    "train.feed": FEEDS,
    "selection.name": ("none", "igwo"),
}


def check_config(config: ConfigDict) -> None:
    def value_of(key: str) -> Any:
        return functools.reduce(operator.getitem, key.split("."), config)

    for key, (least, most) in _RANGES.items():
        if not least <= value_of(key) <= most:
            limit = "below 1" if most == _BELOW_ONE else f"at most {most:,}"
            raise UserError(
                f"--config.{key} is {value_of(key)}. It must be at least {least} and {limit}."
            )
    for key, choices in _CHOICES.items():
        _check_names(key, [value_of(key)], choices)
    extractors = names_in(config.extractors)
    _check_names("extractors", extractors, KINDS)
    members = [member.partition(":")[0] for member in names_in(config.classifier.members)]
    _check_names("classifier.members", list(dict.fromkeys(members)), CLASSIFIERS)
    needs_tensorflow = "cnn" in extractors and config.train.feed == "tf.data"
    if needs_tensorflow and not importlib.util.find_spec("tensorflow"):
        raise UserError(
            "TensorFlow is not installed. Install it, or add --config.train.feed=device."
        )
    names = [column for name in extractors for column in extractor_kind(name).outline(config)]
    parts.check_members(parts.members(config, names, range(len(names))))
    if config.selection.name != "none":
        parts.selector(config, names).check_settings()


def _check_names(key: str, names: list[str], choices: Collection[str]) -> None:
    if not names or not set(names) <= set(choices) or len(set(names)) < len(names):
        raise UserError(f"--config.{key} is {','.join(names)!r}. Choose from {', '.join(choices)}.")
