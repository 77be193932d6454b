"""Texture features as an extractor."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bt_jax import texture
from bt_jax.core.store import code_key, stage_key
from bt_jax.core.views import View
from bt_jax.pipeline.config import names_in
from bt_jax.pipeline.extractors import Extraction

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from bt_jax.pipeline.study import Training


class TextureExtractor:
    kind: ClassVar[str] = "texture"
    has_map: ClassVar[bool] = False
    own_map: ClassVar[bool] = False
    learns = False
    notes: tuple[str, ...] = ()

    def __init__(self, size: int, families: str, **options: Any) -> None:
        self.settings = {"size": size, "families": families, **options}
        self._options = {"families": tuple(names_in(families)), **options}
        self.view = View(size)
        self.names = list(texture.feature_names((size, size), **self._options))
        self.key = stage_key(self.settings, code_key("texture"))
        self.history: list[dict[str, float]] = []

    @classmethod
    def outline(cls, config: "ConfigDict") -> list[str]:
        return cls(**config.texture).names

    @classmethod
    def fit(cls, config: "ConfigDict", training: "Training") -> Self:
        return cls(**config.texture)

    def extract(self, pixels: np.ndarray) -> Extraction:
        return Extraction(texture.extract(pixels, **self._options))

    def save(self, folder: Path) -> None:
        (folder / "settings.json").write_text(json.dumps(self.settings))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**json.loads((folder / "settings.json").read_text()))
