"""A fitted pipeline: from images to probabilities and explanations."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

from bt_jax.classifiers.vote import WeightedVote
from bt_jax.core.errors import UserError
from bt_jax.core.views import View
from bt_jax.data.readers import Slice, from_array, read_slices
from bt_jax.data.sources import find_rows
from bt_jax.pipeline.attribution import MAP_METHODS, Attribution, Attributor, MapMethod
from bt_jax.pipeline.extractors import Extraction, Extractor

CHUNK = 512  # Images held at once.


@dataclass(frozen=True)
class Explanation:
    predicted: str  # Empty for a blank slice, which is marked and not diagnosed.
    probabilities: Float[np.ndarray, " class"]
    flags: tuple[str, ...]  # Doubts: "blank", "empty_map" or "softmax_map".
    heat: Float[np.ndarray, "h w"] | None  # From 0 to 1, in the image's own pixels.
    attributions: list[Attribution]  # For features that have no place in the image.

    @property
    def peak(self) -> tuple[int, int] | None:
        """The (x, y) of the map's maximum, unless there is no map or it is empty."""
        if self.heat is None or "empty_map" in self.flags:
            return None
        y, x = divmod(int(self.heat.argmax()), self.heat.shape[1])
        return x, y


@dataclass(frozen=True)
class Model:
    classes: list[str]
    extractors: list[Extractor]
    vote: WeightedVote
    mean: Float[np.ndarray, " column"]  # Of the features in training.
    scale: Float[np.ndarray, " column"]
    synthetic: bool  # Trained on phantoms.

    @property
    def names(self) -> list[str]:
        return [name for extractor in self.extractors for name in extractor.names]

    @property
    def views(self) -> list[View]:
        return [extractor.view for extractor in self.extractors]

    @property
    def has_map(self) -> bool:
        return any(extractor.has_map for extractor in self.extractors)

    @property
    def attributor(self) -> Attributor:
        return Attributor(self.vote, self.names, self.mean, self.scale)

    def predict_proba(self, images: Any) -> Float[np.ndarray, "image class"]:
        """A row for each array or slice, in the order of `classes`.

        `images` is a path, an array, or a list of them. A path may be a file, volume or folder.
        """
        chunks = (self.poll(self._view(chunk))[:, -1] for chunk in _chunks(images))
        return np.concatenate([np.empty((0, len(self.classes))), *chunks])

    def explain(self, images: Any, method: str = "classifier") -> list[Explanation]:
        """Explains each prediction. `method` is a kind of map: see docs/methods.md."""
        return [one for chunk in _chunks(images) for one in self.explain_slices(chunk, method)]

    def explain_slices(self, slices: list[Slice], method: str) -> Iterator[Explanation]:
        shapes, blank = [one.pixels.shape for one in slices], [one.blank for one in slices]
        return self.assess(self._view(slices), shapes, blank, method=method, attribute=True)

    def poll(self, pixels: Mapping[View, np.ndarray]) -> Float[np.ndarray, "image voter class"]:
        """Each member's probabilities, and last the vote's, for images already in `views`."""
        return self.vote.poll(self._extract(pixels)[0])

    def assess(
        self,
        pixels: Mapping[View, UInt8[np.ndarray, "image size size"]],
        shapes: Iterable[Any],
        blank: Iterable[bool],
        *,
        method: str = "classifier",
        attribute: bool = False,
    ) -> Iterator[Explanation]:
        """Probabilities and maps for images already in `views`. Attributions are slower."""
        if method not in MAP_METHODS:
            raise UserError(f"The method is {method!r}. Choose from {', '.join(MAP_METHODS)}.")
        table, extractions = self._extract(pixels)
        probabilities = self.vote.predict_proba(table)
        targets = probabilities.argmax(1)
        attributions: list[list[Attribution]] = [[] for _ in targets]
        if attribute and not all(extractor.has_map for extractor in self.extractors):
            attributions = self.attributor.attribute(table, targets)
        maps, caveats = self._maps(table, extractions, targets, shapes, MAP_METHODS[method])
        for i, (is_blank, heat) in enumerate(zip(blank, maps, strict=True)):
            if is_blank and heat is not None:
                heat = np.zeros_like(heat)
            is_empty = heat is not None and not heat.any()
            yield Explanation(
                predicted="" if is_blank else self.classes[targets[i]],
                probabilities=probabilities[i],
                flags=("blank",) * bool(is_blank) + ("empty_map",) * is_empty + caveats,
                heat=heat,
                attributions=attributions[i],
            )

    def _maps(
        self,
        table: np.ndarray,
        extractions: list[Extraction],
        targets: np.ndarray,
        shapes: Iterable[Any],
        method: MapMethod,
    ) -> tuple[Iterable[np.ndarray | None], tuple[str, ...]]:
        """The maps of the first extractor that has any, made one at a time, and their flags."""
        start = 0
        for extractor, (columns, locate) in zip(self.extractors, extractions, strict=True):
            if locate:
                slopes, caveats = self.attributor.slopes(table, targets, method.of_softmax)
                maps = locate(slopes[:, start : start + columns.shape[1]], method.average)
                return map(extractor.view.restore, maps, shapes), caveats
            start += columns.shape[1]
        return [None] * len(table), ()

    def _extract(self, pixels: Mapping[View, np.ndarray]) -> tuple[np.ndarray, list[Extraction]]:
        extractions = [extractor.extract(pixels[extractor.view]) for extractor in self.extractors]
        return np.hstack([extraction.columns for extraction in extractions]), extractions

    def _view(self, slices: list[Slice]) -> dict[View, np.ndarray]:
        return {view: np.stack([view.apply(one.pixels) for one in slices]) for view in self.views}


def in_chunks(slices: Iterable[Slice]) -> Iterator[list[Slice]]:
    """Lists of `CHUNK` slices, or fewer where they are large."""
    chunk: list[Slice] = []
    size = 0
    for one in slices:
        chunk.append(one)
        size += one.pixels.size
        if len(chunk) == CHUNK or size > CHUNK * 512**2:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _chunks(images: Any) -> Iterator[list[Slice]]:
    return in_chunks(_slices(images))


def _slices(images: Any) -> Iterator[Slice]:
    shape: tuple[int, ...] = getattr(images, "shape", ())
    is_one_array = len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)
    is_one = is_one_array or not isinstance(images, Iterable) or isinstance(images, str)
    for image in [images] if is_one else images:
        if isinstance(image, str | os.PathLike):
            found = find_rows([os.fspath(image)])
            if found.problems:
                raise UserError("\n".join(found.problems))
            yield from read_slices(found.rows)
        else:
            yield from_array(image)
