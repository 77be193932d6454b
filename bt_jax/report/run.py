"""The report of a training run or an evaluation."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bt_jax.report.charts import line_chart
from bt_jax.report.page import image_uri, write_page
from bt_jax.report.pictures import overlay, shrunk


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
        samples={label: list(map(image_uri, images)) for label, images in samples.items()},
        right=[one for one in examples if one.label == one.predicted][:6],
        wrong=[one for one in examples if one.label != one.predicted][:6],
    )
