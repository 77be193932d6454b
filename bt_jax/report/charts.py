"""Lays out a line chart, which a template draws as SVG."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 470, 10, 200

Points = Sequence[tuple[float, float]]


def line_chart(series: Mapping[str, Sequence[float]], first_x: int = 0) -> dict[str, Any]:
    """Values at whole numbers, from `first_x`."""
    return point_chart({name: list(enumerate(line, first_x)) for name, line in series.items()})


def point_chart(series: Mapping[str, Points]) -> dict[str, Any]:
    """Lines through any points. The ticks across are whole numbers."""
    places, values = np.concatenate(list(series.values())).T
    first_x = int(places.min())
    last_x = max(int(np.ceil(places.max())), first_x + 1)
    step = _round_step(max(float(np.ptp(values)), 1e-3))
    levels = step * np.arange(
        np.floor(values.min() / step), np.floor(values.max() / step - 1e-9) + 2
    )
    levels = levels if len(levels) > 1 else levels + np.array([-step, 0])
    x_step = max(1, int(_round_step(last_x - first_x)))

    def across(x: float) -> float:
        return round(float(np.interp(x, [first_x, last_x], [_LEFT, _RIGHT])), 1)

    def down(y: float) -> float:
        return round(float(np.interp(y, levels[[0, -1]], [_BOTTOM, _TOP])), 1)

    return {
        "lines": {
            name: " ".join(f"{across(x)},{down(y)}" for x, y in line)
            for name, line in series.items()
        },
        "x_ticks": [(across(x), x) for x in range(first_x, last_x + 1) if x % x_step == 0],
        "y_ticks": [(down(level), f"{level:.4g}") for level in levels],
    }


def _round_step(span: float) -> float:
    """1, 2 or 5 times a power of ten, giving at most six steps."""
    power = 10 ** np.floor(np.log10(span / 6))
    return next(float(power * factor) for factor in (1, 2, 5, 10) if span / (power * factor) <= 6)
