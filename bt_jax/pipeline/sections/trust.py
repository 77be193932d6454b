"""Calibration, prediction sets and doubts."""

from ml_collections.config_dict import ConfigDict, create


def add(config: ConfigDict) -> None:
    config.trust = create(coverage=0.9)
