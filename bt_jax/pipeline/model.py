"""A fitted pipeline: from images to probabilities and explanations."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, UInt8

from bt_jax.classifiers.vote import WeightedVote
from bt_jax.core.views import THUMBNAIL, View
from bt_jax.data.chunks import read_chunks
from bt_jax.data.readers import Slice
from bt_jax.pipeline.attribution import DEFAULT_METHOD, Attribution, Attributor, map_method
from bt_jax.pipeline.extractors import Extraction, Extractor
from bt_jax.pipeline.trust import DOUBTS, Trust

Pixels = Mapping[View, UInt8[np.ndarray, "image size size"]]


@dataclass(frozen=True)
class Explanation:
    predicted: str  # Empty for a blank or unfamiliar image, which is marked and not diagnosed.
    probabilities: Float[np.ndarray, " class"]  # Calibrated. Nearly even if there is no diagnosis.
    prediction_set: tuple[str, ...]  # The classes that cannot be ruled out.
    flags: tuple[str, ...]  # Any of "blank", "unfamiliar", "empty_map" and "softmax_map".
    heat: Float[np.ndarray, "h w"] | None  # From 0 to 1, in the image's own pixels.
    attributions: list[Attribution]  # For features that have no place in the image.
    features: Float[np.ndarray, " column"]  # Named by the model's `names`.
    votes: Float[np.ndarray, " class"]  # The classifier's answer, before calibration and doubt.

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
    trust: Trust
    merged_into: tuple[int, ...] = ()  # For each of the vote's classes, its place in `classes`.

    @property
    def names(self) -> list[str]:
        return [name for extractor in self.extractors for name in extractor.names]

    @property
    def views(self) -> list[View]:
        return list(dict.fromkeys([*(extractor.view for extractor in self.extractors), THUMBNAIL]))

    @property
    def has_map(self) -> bool:
        return any(extractor.has_map for extractor in self.extractors)

    @property
    def has_own_map(self) -> bool:
        """Whether its map comes from an extractor alone, whatever the classifier and method."""
        first = next((extractor for extractor in self.extractors if extractor.has_map), None)
        return first is not None and first.own_map

    @property
    def notes(self) -> list[str]:
        """What its extractors want every user to know."""
        return [note for extractor in self.extractors for note in extractor.notes]

    @property
    def attributor(self) -> Attributor:
        return Attributor(self.vote, self.names, self.mean, self.scale)

    def merged(self, names: Sequence[str]) -> Self:
        """The model with its classes renamed. Those that share a name add their probabilities."""
        classes = list(dict.fromkeys(names))
        places = tuple(classes.index(names[old]) for old in self._merging.argmax(1))
        return replace(self, classes=classes, merged_into=places)

    def predict_proba(self, images: Any) -> Float[np.ndarray, "image class"]:
        """A calibrated row for each array or slice, in the order of `classes`.

        `images` is a path, an array, or a list of them. A path may be a file, volume or folder.
        A blank or unfamiliar image gets nearly even probabilities, and `explain` gives its flag.
        """
        parts = [np.empty((0, len(self.classes)))]
        for chunk in read_chunks(images):
            pixels = self.in_views([one.pixels for one in chunk])
            doubts = self._doubts(pixels, [one.blank for one in chunk])
            votes = self.poll(pixels)[:, -1]
            parts.append(self.trust.judge(votes, doubts, self._merging).probabilities)
        return np.concatenate(parts)

    def explain(self, images: Any, method: str = DEFAULT_METHOD) -> list[Explanation]:
        """Explains each prediction. `method` is a kind of map: see docs/trust.md."""
        return [one for chunk in read_chunks(images) for one in self.explain_slices(chunk, method)]

    def explain_slices(
        self, slices: list[Slice], method: str, known: np.ndarray | None = None
    ) -> Iterator[Explanation]:
        shapes, blank = [one.pixels.shape for one in slices], [one.blank for one in slices]
        pixels = self.in_views([one.pixels for one in slices])
        return self.assess(pixels, shapes, blank, method=method, attribute=True, known=known)

    def poll(self, pixels: Pixels) -> Float[np.ndarray, "image voter class"]:
        """Each member's probabilities, and last the vote's, before calibration."""
        return self.vote.poll(self.extract(pixels)[0])

    def assess(
        self,
        pixels: Pixels,
        shapes: Iterable[Any],
        blank: Iterable[bool],
        *,
        method: str = DEFAULT_METHOD,
        attribute: bool = False,
        known: np.ndarray | None = None,
    ) -> Iterator[Explanation]:
        """Probabilities and maps for images already in `views`. Attributions are slower."""
        table, extractions = self.extract(pixels, known)
        votes, doubts = self.vote.predict_proba(table), self._doubts(pixels, blank)
        probabilities, sets = self.trust.judge(votes, doubts, self._merging)
        winners = probabilities.argmax(1)
        targets = (votes * self._merging.T[winners]).argmax(1)
        attributions: list[list[Attribution]] = [[] for _ in targets]
        if attribute and not all(extractor.has_map for extractor in self.extractors):
            attributions = self.attributor.attribute(table, targets)
        maps, caveats = self.maps(table, extractions, targets, shapes, method)
        for i, heat in enumerate(maps):
            flags = tuple(itertools.compress(DOUBTS, doubts[i]))
            if flags and heat is not None:
                heat = np.zeros_like(heat)
            is_empty = heat is not None and not heat.any()
            yield Explanation(
                predicted="" if flags else self.classes[winners[i]],
                probabilities=probabilities[i],
                prediction_set=tuple(itertools.compress(self.classes, sets[i])),
                flags=flags + ("empty_map",) * is_empty + caveats,
                heat=heat,
                attributions=attributions[i],
                features=table[i],
                votes=votes[i] @ self._merging,
            )

    def in_views(self, images: Sequence[np.ndarray]) -> Pixels:
        return {view: np.stack([view.apply(image) for image in images]) for view in self.views}

    def extract(
        self, pixels: Pixels, known: np.ndarray | None = None
    ) -> tuple[Float[np.ndarray, "image column"], list[Extraction]]:
        """All columns. Given a `known` table of them, only extractors with a map are run."""
        extractions = [
            extractor.extract(pixels[extractor.view])
            if known is None or extractor.has_map
            else Extraction(known[:, span])
            for extractor, span in zip(self.extractors, self._spans(), strict=True)
        ]
        return np.hstack([extraction.columns for extraction in extractions]), extractions

    def maps(
        self,
        table: np.ndarray,
        extractions: list[Extraction],
        targets: np.ndarray,
        shapes: Iterable[Any],
        method: str,
    ) -> tuple[Iterable[Any], tuple[str, ...]]:
        """The maps of the first extractor that has any, made one at a time, and their flags."""
        of_softmax, average = map_method(method)
        for extractor, (_, locate), span in zip(
            self.extractors, extractions, self._spans(), strict=True
        ):
            if locate:
                slopes, caveats = (
                    (np.zeros_like(table[:, span]), ())
                    if self.has_own_map
                    else self.attributor.slopes(table, targets, span, of_softmax)
                )
                return map(extractor.view.restore, locate(slopes, average), shapes), caveats
        return [None] * len(table), ()

    @property
    def _merging(self) -> Bool[np.ndarray, "voted class"]:
        identity = np.eye(len(self.classes), dtype=bool)
        return identity[list(self.merged_into)] if self.merged_into else identity

    def _doubts(self, pixels: Pixels, blank: Iterable[bool]) -> Bool[np.ndarray, "image doubt"]:
        is_unfamiliar = self.trust.familiarity.is_unfamiliar(pixels[THUMBNAIL])
        return np.column_stack([np.fromiter(blank, bool), is_unfamiliar])

    def _spans(self) -> list[slice]:
        """Each extractor's columns."""
        edges = itertools.accumulate((len(one.names) for one in self.extractors), initial=0)
        return [slice(*pair) for pair in itertools.pairwise(edges)]
