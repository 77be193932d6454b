"""Predictions for rows of files, and their columns in a CSV file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bt_jax.core.types import Row
from bt_jax.data.chunks import CHUNK
from bt_jax.data.decoding import Decoded
from bt_jax.pipeline.model import Explanation, Model
from bt_jax.pipeline.trust import DOUBTS


class Prediction(NamedTuple):
    """What is kept of an explanation once its map is let go."""

    row: Row
    probabilities: np.ndarray
    prediction_set: tuple[str, ...]
    peak: tuple[int, int] | None
    flags: tuple[str, ...]

    @classmethod
    def of(cls, row: Row, one: Explanation) -> "Prediction":
        return cls(row, one.probabilities, one.prediction_set, one.peak, one.flags)

    @property
    def doubt(self) -> str:
        """Why there is no diagnosis, or nothing."""
        return next((flag for flag in self.flags if flag in DOUBTS), "")


def assess_decoded(
    model: Model, decoded: Decoded, chosen: np.ndarray, table: np.ndarray | None = None
) -> Iterator[tuple[int, Explanation]]:
    """Each chosen row's number and explanation. `table` has any features already exported."""
    for start in range(0, len(chosen), CHUNK):
        chunk = chosen[start : start + CHUNK]
        pixels = {view: decoded.pixels[view][chunk] for view in model.views}
        known = None if table is None else table[chunk]
        explanations = model.assess(
            pixels, decoded.shapes[chunk], decoded.blank[chunk], known=known
        )
        yield from zip(chunk.tolist(), explanations, strict=True)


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
            "prediction_set",
            "flag",
        ]

    def cells(self, prediction: Prediction, label: str | None = None) -> list[Any]:
        # A doubted image gets no diagnosis. With labels it is scored, so its class is shown.
        is_diagnosed = self.has_labels or not prediction.doubt
        return [
            prediction.row.path,
            *[label] * self.has_labels,
            self.classes[prediction.probabilities.argmax()] if is_diagnosed else "",
            *(float(f"{p:.8g}") for p in prediction.probabilities),
            *(prediction.peak or ("", "")) * self.has_map,
            *[prediction.row.slice] * self.has_slices,
            "|".join(prediction.prediction_set),
            " ".join(prediction.flags),
        ]
