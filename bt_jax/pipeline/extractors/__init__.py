"""Extractors turn pixels into named columns. A new one is a class here and a line in `KINDS`."""

import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from jaxtyping import Float, UInt8

from bt_jax.core.process import importing
from bt_jax.core.views import View

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from bt_jax.pipeline.study import Training

# Imported on demand, so that a texture model starts without Flax.
KINDS = {
    "cnn": "CnnExtractor",
    "texture": "TextureExtractor",
    "backbone": "BackboneExtractor",
    "lesion": "LesionExtractor",
}
LOGIT = "logit"  # The family of a network's own outputs, which only the softmax member reads.


class Extraction(NamedTuple):
    columns: Float[np.ndarray, "image column"]
    # Given a slope for each column, and whether to average gradients, the evidence in the view's
    # pixels, image by image. None for an extractor with no map.
    locate: Callable[[np.ndarray, bool], Any] | None = None


class Extractor(Protocol):
    kind: ClassVar[str]  # Its key in `KINDS`, and its section of the config, which has a `size`.
    has_map: ClassVar[bool]
    own_map: ClassVar[bool]  # The map is the same whatever the classifier and method.
    learns: bool  # From labels, so that its own training rows look too easy.
    notes: tuple[str, ...]  # What every user of the model should know.
    view: View
    names: list[str]  # Each is a family, an underscore and the rest.
    key: str  # Of all that decides its output. Set by `fit`.
    history: list[dict[str, float]]  # Of training, if any.

    @classmethod
    def outline(cls, config: "ConfigDict") -> list[str]:
        """Checks its settings, and gives at least one name from each of its families."""

    @classmethod
    def fit(cls, config: "ConfigDict", training: "Training") -> Self: ...

    def extract(self, pixels: UInt8[np.ndarray, "image size size"]) -> Extraction: ...

    def save(self, folder: Path) -> None: ...

    @classmethod
    def load(cls, folder: Path) -> Self: ...


def extractor_kind(kind: str) -> type[Extractor]:
    name = KINDS[kind]  # First, so that a saved model cannot name any other module.
    with importing():
        return getattr(importlib.import_module(f"{__name__}.{kind}"), name)


def family_of(name: str) -> str:
    return name.partition("_")[0]


def logit_columns(names: Sequence[str]) -> list[int]:
    return [i for i, name in enumerate(names) if family_of(name) == LOGIT]


def feature_columns(names: Sequence[str]) -> list[int]:
    return [i for i, name in enumerate(names) if family_of(name) != LOGIT]
