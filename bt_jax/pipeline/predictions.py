"""Predictions for rows of files, and their columns in a CSV file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bt_jax.core.types import Row
from bt_jax.data.decoding import Decoded
from bt_jax.pipeline.model import CHUNK, Explanation, Model


class Prediction(NamedTuple):
    """What is kept of an explanation once its map is let go."""

    row: Row
    probabilities: np.ndarray
    peak: tuple[int, int] | None
    flags: tuple[str, ...]

    @classmethod
    def of(cls, row: Row, explanation: Explanation) -> "Prediction":
        return cls(row, explanation.probabilities, explanation.peak, explanation.flags)


def predict_decoded(
    model: Model, rows: Sequence[Row], decoded: Decoded, chosen: np.ndarray
) -> Iterator[Prediction]:
    for start in range(0, len(chosen), CHUNK):
        chunk = chosen[start : start + CHUNK]
        pixels = {view: decoded.pixels[view][chunk] for view in model.views}
        explanations = model.assess(pixels, decoded.shapes[chunk], decoded.blank[chunk])
        for index, explanation in zip(chunk, explanations, strict=True):
            yield Prediction.of(rows[index], explanation)


@dataclass(frozen=True)
class Columns:
    """The layout of predictions.csv, and without `label` of what `predict` writes."""

    classes: list[str]
    has_map: bool
    has_slices: bool
    has_labels: bool

    @classmethod
    def of(cls, model: Model, rows: Sequence[Row], *, has_labels: bool) -> "Columns":
        has_slices = any(row.slice is not None for row in rows)
        return cls(model.classes, model.has_map, has_slices, has_labels)

    def header(self) -> list[str]:
        return [
            "path",
            *["label"] * self.has_labels,
            "predicted",
            *(f"p_{name}" for name in self.classes),
            *["peak_x", "peak_y"] * self.has_map,
            *["slice"] * self.has_slices,
            "flag",
        ]

    def cells(self, prediction: Prediction, label: str | None = None) -> list[Any]:
        # A blank slice gets no diagnosis. With labels it is scored, so its class is shown.
        is_diagnosed = self.has_labels or "blank" not in prediction.flags
        return [
            prediction.row.path,
            *[label] * self.has_labels,
            self.classes[prediction.probabilities.argmax()] if is_diagnosed else "",
            *(float(f"{p:.8g}") for p in prediction.probabilities),
            *(prediction.peak or ("", "")) * self.has_map,
            *[prediction.row.slice] * self.has_slices,
            " ".join(prediction.flags),
        ]
