"""The section that turns a config into a sweep."""

from collections.abc import Mapping
from typing import Any

from ml_collections.config_dict import ConfigDict, placeholder


def add_sweep(config: ConfigDict, space: Mapping[str, Any]) -> ConfigDict:
    """`space` maps dotted settings to a list of values, or to a range for random search.

    A range is {"uniform": (low, high)} or {"log_uniform": (low, high)}.
    """
    sweep = ConfigDict(convert_dict=False)  # The space's keys have dots, so it stays a dict.
    sweep.space = dict(space)
    sweep.search = "grid"  # Or "random".
    sweep.n_samples = 10  # The candidates that a random search draws.
    sweep.seeds = (0, 1, 2)
    sweep.metric = "accuracy"  # Or "macro_f1" or "log_loss", on validation rows.
    sweep.stop_at = 0.0  # The share of its epochs after which a weak network stops. 0: never.
    sweep.keep = 1  # How many of the best candidates keep their networks and features.
    sweep.gpus_per_trial = placeholder(float)  # None: one, if the cluster has any.
    sweep.cpus_per_trial = placeholder(int)  # None: an even share.
    with config.unlocked():
        config.sweep = sweep
    return config.lock()
