"""Calibration, prediction sets and doubts."""

from ml_collections.config_dict import ConfigDict, create

from bt_jax.pipeline.limits import BELOW_ONE, check_ranges

_RANGES = {
    "trust.coverage": (0.5, BELOW_ONE),
    "trust.conformal_groups": (0, 1_000_000),
    "trust.deletion_images": (0, 10_000),
}


def add(config: ConfigDict) -> None:
    config.trust = create(
        coverage=0.9,  # How often a prediction set must hold the true class.
        conformal_groups=100,  # The most validation groups kept for the sets, and never over half.
        deletion_images=15,  # Test images whose explanations are tested. Each costs ten passes.
    )


def check(config: ConfigDict) -> None:
    check_ranges(config, _RANGES)
