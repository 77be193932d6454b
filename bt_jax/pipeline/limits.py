"""How a setting's range or choices are checked, so that every refusal reads alike."""

import functools
import math
import operator
from collections.abc import Collection, Mapping
from typing import Any

from ml_collections import ConfigDict

from bt_jax.core.errors import UserError

BELOW_ONE = math.nextafter(1, 0)


def check_ranges(config: ConfigDict, ranges: Mapping[str, tuple[float, float]]) -> None:
    for key, (least, most) in ranges.items():
        if not least <= (value := _value_of(config, key)) <= most:
            limit = "below 1" if most == BELOW_ONE else f"at most {most:,}"
            raise UserError(f"--config.{key} is {value}. It must be at least {least} and {limit}.")


def check_choices(config: ConfigDict, choices: Mapping[str, Collection[str]]) -> None:
    for key, allowed in choices.items():
        check_names(key, [_value_of(config, key)], allowed)


def check_names(key: str, names: list[str], choices: Collection[str]) -> None:
    if not names or not set(names) <= set(choices) or len(set(names)) < len(names):
        raise UserError(f"--config.{key} is {','.join(names)!r}. Choose from {', '.join(choices)}.")


def _value_of(config: ConfigDict, key: str) -> Any:
    return functools.reduce(operator.getitem, key.split("."), config)
