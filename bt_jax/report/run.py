"""The report of a training run or an evaluation."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bt_jax.report.charts import line_chart, point_chart
from bt_jax.report.page import image_uri, write_page
from bt_jax.report.pictures import overlay, shrunk

_FEWEST_IN_BIN = 10  # Images. The accuracy of fewer is noise, and is not drawn.


@dataclass(frozen=True)
class Example:
    name: str
    label: str
    predicted: str
    probability: float
    image: np.ndarray
    heat: np.ndarray | None
    flags: tuple[str, ...]
    bars: list[tuple[str, float]]
    r2: float | None

    @property
    def uri(self) -> str:
        pixels = self.image if self.heat is None else overlay(self.image, self.heat)
        return image_uri(shrunk(pixels, 320))


def _trust_charts(metrics: dict[str, Any]) -> dict[str, dict[str, Any]]:
    def percents(across: Iterable[float], up: Iterable[float]) -> list[tuple[float, float]]:
        return [(100 * x, 100 * y) for x, y in zip(across, up, strict=True)]

    def reliability(bins: list[dict[str, float]]) -> list[tuple[float, float]]:
        least = min(_FEWEST_IN_BIN, max(one["n_images"] for one in bins))
        shown = [(one["confidence"], one["accuracy"]) for one in bins if one["n_images"] >= least]
        return percents(*zip(*shown, strict=True))

    calibration, referral = metrics["calibration"], metrics["referral"]
    ends = (1 / len(metrics["classes"]), 1)
    charts = {
        "reliability": {
            "calibrated": reliability(calibration["bins"]),
            "before": reliability(calibration["before"]["bins"]),
            "perfect": percents(ends, ends),
        },
        "referral": {"the rest": percents(referral["referred"], referral["accuracy"])},
    }
    if deletion := metrics["explanations"].get("deletion"):
        charts["deletion"] = {
            name: percents(deletion["shares"], deletion[name]) for name in ("explained", "random")
        }
    return {name: point_chart(series) for name, series in charts.items()}


def write_run_page(
    path: Path,
    title: str,
    metrics: dict[str, Any],
    samples: dict[str, np.ndarray],
    examples: list[Example],
) -> None:
    history = metrics.get("history", [])
    curves = {
        figure: line_chart(
            {
                "training": [epoch[figure] for epoch in history],
                "validation": [epoch[f"validation_{figure}"] for epoch in history],
            },
            first_x=1,
        )
        for figure in ("loss", "accuracy")
        if history
    }
    searches = metrics.get("selection", {}).get("history", {})
    convergence = {
        name: line_chart(
            {"best so far": costs["best_cost"], "mean of the pack": costs["mean_cost"]}
        )
        for name, costs in searches.items()
    }
    write_page(
        path,
        "run.html",
        name=title,
        m=metrics,
        curves=curves,
        convergence=convergence,
        trust=_trust_charts(metrics),
        samples={label: list(map(image_uri, images)) for label, images in samples.items()},
        right=[one for one in examples if one.label == one.predicted][:6],
        wrong=[one for one in examples if one.label != one.predicted][:6],
    )
