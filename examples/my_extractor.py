"""The quantiles of a slice's brightness."""

import json
from pathlib import Path
from typing import Any, Self

import numpy as np

from bt_jax.core.store import stage_key
from bt_jax.core.views import View
from bt_jax.pipeline.extractors import Extraction


class BrightnessExtractor:
    kind = "brightness"
    has_map = own_map = learns = False
    notes = history = ()

    def __init__(self, size: int, count: int) -> None:
        self.settings = {"size": size, "count": count}
        self.view = View(size)
        self.names = [f"brightness_{i}" for i in range(count)]
        self.key = stage_key(self.settings, Path(__file__).read_text())

    @classmethod
    def outline(cls, config: Any) -> list[str]:
        return cls(**config.brightness).names

    @classmethod
    def fit(cls, config: Any, training: Any) -> Self:
        return cls(**config.brightness)

    def extract(self, pixels: np.ndarray) -> Extraction:
        shares = np.linspace(0.5, 1, len(self.names))
        return Extraction(np.quantile(pixels, shares, axis=(1, 2)).T.astype(np.float32))

    def save(self, folder: Path) -> None:
        (folder / "settings.json").write_text(json.dumps(self.settings))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**json.loads((folder / "settings.json").read_text()))
