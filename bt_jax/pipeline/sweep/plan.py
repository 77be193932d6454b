"""From a sweep's config to its trials. The same config always gives the same ones."""

import copy
import itertools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from bt_jax.core.errors import UserError
from bt_jax.pipeline.config import find_setting
from bt_jax.pipeline.limits import BELOW_ONE, check_choices, check_ranges

METRICS = {"accuracy": 1, "macro_f1": 1, "log_loss": -1}  # And which way is better.
MOST_TRIALS = 10_000
_SCALES: dict[str, tuple[Callable[[float], float], ...]] = {
    "uniform": (float, float),
    "log_uniform": (math.log, math.exp),
}
_AFTER_TRAINING = ("classifier.", "grids.", "selection.", "cnn.tap")
_FIXED = {
    "data": "all trials share one split. Run a sweep for each value",
    "trust": "it decides which rows are left for validation, and all trials share those",
    "seed": "list the seeds in sweep.seeds",
    "sweep": "it belongs to the sweep itself",
}


class Trial(NamedTuple):
    candidate: int  # Its place in `Plan.candidates`.
    seed: int

    @property
    def name(self) -> str:
        return f"{self.candidate:04d}-seed{self.seed}"


@dataclass(frozen=True)
class Plan:
    config: ConfigDict
    candidates: list[dict[str, Any]]  # Each has a value for every setting of the space.

    def trials(self) -> list[Trial]:
        """So ordered that trials seldom wait for a network that their neighbour is training."""
        seen: Counter[str] = Counter()
        turns = []
        for candidate in range(len(self.candidates)):
            seen[self.recipe(candidate)] += 1
            turns.append((seen[self.recipe(candidate)], candidate))
        return [Trial(one, seed) for seed in self.config.sweep.seeds for _, one in sorted(turns)]

    def recipe(self, candidate: int) -> str:
        """Equal for candidates that differ only after their extractors have trained."""
        values = self.candidates[candidate]
        return repr([values[key] for key in values if not key.startswith(_AFTER_TRAINING)])

    @property
    def holds_back_validation(self) -> bool:
        """Whether the rows that a fit chooses on would flatter some candidates, or differ."""
        usual = self.config.selection.name
        selects = any(one.get("selection.name", usual) != "none" for one in self.candidates)
        varies_rows = {"extractors", "backbone.tuned"} & self.candidates[0].keys() or (
            "backbone" in self.config.extractors and "classifier.members" in self.candidates[0]
        )
        return bool(varies_rows) or selects

    def config_of(self, trial: Trial) -> ConfigDict:
        config = copy.deepcopy(self.config)
        with config.unlocked():
            del config["sweep"]
        config.update_from_flattened_dict(self.candidates[trial.candidate] | {"seed": trial.seed})
        return config


def make_plan(config: ConfigDict) -> Plan:
    _check_settings(config)
    sweep = config.sweep
    space = {key: _axis(config, key, sweep.space[key]) for key in sorted(sweep.space, key=str)}
    ranges = [key for key, axis in space.items() if isinstance(axis, dict)]
    if ranges and sweep.search == "grid":
        raise UserError(
            f"A grid needs a list of values for {ranges[0]}, which has a range. List some, or add "
            "--config.sweep.search=random."
        )
    size = math.inf if ranges else math.prod(map(len, space.values()))
    wanted = size if sweep.search == "grid" else min(size, sweep.n_samples)
    if (n_trials := wanted * len(sweep.seeds)) > MOST_TRIALS:
        raise UserError(
            f"This sweep has {n_trials:,} trials, and the limit is {MOST_TRIALS:,}. Use fewer "
            "values or seeds, or --config.sweep.search=random with fewer sweep.n_samples."
        )
    rows = itertools.product(*space.values()) if wanted == size else _sample(config, space)
    return Plan(config, [dict(zip(space, row, strict=True)) for row in rows])


def _check_settings(config: ConfigDict) -> None:
    sweep = config.sweep
    check_choices(config, {"sweep.search": ("grid", "random"), "sweep.metric": METRICS})
    ranges = {
        "sweep.n_samples": (1, MOST_TRIALS),
        "sweep.stop_at": (0, BELOW_ONE),
        "sweep.keep": (0, MOST_TRIALS),
    }
    shares = {"cpus_per_trial": (1, 1024), "gpus_per_trial": (0, 64)}
    ranges |= {f"sweep.{key}": span for key, span in shares.items() if sweep[key] is not None}
    check_ranges(config, ranges)
    if (gpus := sweep.gpus_per_trial or 0) > 1 and gpus % 1:
        raise UserError(f"--config.sweep.gpus_per_trial is {gpus}. Above 1, it must be whole.")
    if not sweep.seeds or len(set(sweep.seeds)) < len(sweep.seeds):
        raise UserError(f"--config.sweep.seeds is {sweep.seeds}. Give one or more, each once.")
    if config.data.split == "folds":
        raise UserError(
            "Under --config.data.split=folds every row is tested, so a sweep would choose on test "
            "rows. Sweep with the grouped split."
        )


def _axis(config: ConfigDict, key: str, given: Any) -> list[Any] | dict[str, Any]:
    """A list of distinct values of the setting's type, or a range."""
    if reason := _FIXED.get(str(key).partition(".")[0]):
        raise UserError(f"sweep.space cannot vary {key}: {reason}.")
    section, field = find_setting(copy.deepcopy(config), str(key))
    if isinstance(given, dict):
        return _checked_range(key, given, _item_type(section, field))
    if not isinstance(given, list | tuple) or not given:
        raise UserError(f"sweep.space gives {given!r} for {key}. Give a list of values or a range.")
    values = {}
    for value in given:
        if section.get_type(field) is tuple:  # A classifier's grid, which may have one point.
            value = tuple(value) if isinstance(value, list | tuple) else (value,)
        try:
            if value is None and section[field] is not None:
                raise TypeError
            section[field] = value
        except TypeError:
            kind = section.get_type(field).__name__
            raise UserError(f"sweep.space gives {value!r} for {key}, which takes {kind}.") from None
        values[repr(section[field])] = section[field]
    return list(values.values())


def _item_type(section: ConfigDict, field: str) -> type:
    kind = section.get_type(field)
    return type(section[field][0]) if kind is tuple and section[field] else kind


def _checked_range(key: str, given: dict[str, Any], kind: type) -> dict[str, Any]:
    try:
        ((scale, (low, high)),) = given.items()
        forward = _SCALES[scale][0]
        if kind not in (int, float) or not -math.inf < forward(low) < forward(high) < math.inf:
            raise ValueError
    except (KeyError, TypeError, ValueError):
        raise UserError(
            f"sweep.space gives {given!r} for {key}. A range is for numbers, and is written "
            "{'uniform': (low, high)} or, above 0, {'log_uniform': (low, high)}."
        ) from None
    return given


def _sample(config: ConfigDict, space: dict[str, Any]) -> list[list[Any]]:
    """Distinct candidates: fewer than asked for only if narrow ranges hold no more."""
    rng = np.random.default_rng(config.seed % 2**32)  # No trial has it, so any will do.
    fields = {key: find_setting(config, key) for key in space}

    def draw(key: str) -> Any:
        if isinstance(axis := space[key], list):
            return axis[rng.integers(len(axis))]
        ((scale, (low, high)),) = axis.items()
        forward, back = _SCALES[scale]
        section, field = fields[key]
        is_whole = _item_type(section, field) is int
        value = back(rng.uniform(forward(low), forward(high + is_whole)))
        value = math.floor(value) if is_whole else min(max(float(f"{value:.3g}"), low), high)
        return (value,) if section.get_type(field) is tuple else value

    rows: dict[str, list[Any]] = {}
    for _ in range(100 * config.sweep.n_samples):
        row = list(map(draw, space))
        rows[repr(row)] = row
        if len(rows) == config.sweep.n_samples:
            break
    return list(rows.values())
