"""Three tests of a model's explanations: against masks, by deletion, and with random weights."""

import functools
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bt_jax.core.types import Dataset
from bt_jax.data.readers import check_mask_size, mask_of, read_slices, read_stack
from bt_jax.evaluation.calibration import temper
from bt_jax.evaluation.localisation import deletions, locate_lesion, random_map, rank_correlation
from bt_jax.explain.randomising import randomised
from bt_jax.pipeline.attribution import BEST_METHOD, Attribution
from bt_jax.pipeline.extractors import Extractor
from bt_jax.pipeline.model import Model

SHARES = (0.02, 0.05, 0.1, 0.2)  # Of the pixels or features, deleted.
MOST_CORRELATION = 0.5  # With the map of random weights, for a map to count as changed.
_PROBED_AT_ONCE = 32


class ExplanationScores:
    """Gathers the scores of one kind of map, or of feature weights for a model with no map."""

    def __init__(self, dataset: Dataset, method: str = BEST_METHOD) -> None:
        self._dataset, self._method, self._name = dataset, method, ""
        self._read_masks = functools.lru_cache(1)(functools.partial(read_stack, masks=True))
        self._rng = np.random.default_rng(0)
        self._located: list[dict[str, float]] = []
        self._curves: dict[str, list[np.ndarray]] = defaultdict(list)
        self._correlations: list[float] = []

    def compare_with_mask(self, index: int, heat: np.ndarray | None) -> None:
        """In the image's own pixels. A row with no map, no mask or an empty one is passed over."""
        if heat is None or not self._dataset.masks or not (row := self._dataset.masks[index]):
            return
        mask = mask_of(self._read_masks(row.path), row)
        check_mask_size(row, mask.shape, heat.shape)
        if mask.any():
            self._located.append(locate_lesion(heat, mask))

    def probe(self, model: Model, indices: Sequence[int], table: np.ndarray | None = None) -> None:
        """The tests that need the model to be run again, on these rows of any known `table`."""
        for start in range(0, len(indices), _PROBED_AT_ONCE):
            chosen = list(indices[start : start + _PROBED_AT_ONCE])
            if model.has_map:
                self._probe_maps(model, self._read(chosen))
            elif table is None:
                self._probe_features(model, model.extract(model.in_views(self._read(chosen)))[0])
            else:
                self._probe_features(model, table[chosen])

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {}
        if self._located:
            summary["masks"] = {
                name: float(np.mean([one[name] for one in self._located]))
                for name in self._located[0]
            } | {"n_images": len(self._located)}
        if self._curves:
            curves = {name: np.concatenate(parts) for name, parts in self._curves.items()}
            gains = (curves["random"] - curves["explained"])[:, 1:].mean(1)
            summary["deletion"] = {
                "method": self._name,
                "shares": [0, *SHARES],
                **{name: curve.mean(0).tolist() for name, curve in curves.items()},
                "gain": float(gains.mean()),
                "standard_error": float(gains.std() / np.sqrt(max(len(gains) - 1, 1))),
                "n_images": len(gains),
            }
        if self._correlations:
            correlation = float(np.mean(self._correlations))
            summary["random_weights"] = {
                "correlation": correlation,
                "map_changes": correlation < MOST_CORRELATION,
            }
        return summary

    def _read(self, indices: list[int]) -> list[np.ndarray]:
        return [one.pixels for one in read_slices(self._dataset.rows[i] for i in indices)]

    def _probe_maps(self, model: Model, images: list[np.ndarray]) -> None:
        self._name = "the extractor's own map" if model.has_own_map else self._method
        pixels, shapes = model.in_views(images), [image.shape for image in images]
        table, extractions = model.extract(pixels)
        targets = model.vote.predict(table)
        maps = list(model.maps(table, extractions, targets, shapes, self._method)[0])

        # The same classes and slopes, so that nothing but the weights can change the maps.
        blind = replace(model, extractors=[self._blinded(one) for one in model.extractors])
        _, extractions = blind.extract(pixels, table)
        blind_maps, _ = blind.maps(table, extractions, targets, shapes, self._method)
        for image, heat, blind_heat in zip(images, maps, blind_maps, strict=True):
            if heat.any():
                self._correlations.append(rank_correlation(image, heat, blind_heat))

        erased = []
        for image, heat in zip(images, maps, strict=True):
            chance = random_map(image, self._rng).astype(float)
            for order in (heat + 1e-6 * chance, chance):  # Where a map is flat, chance decides.
                erased += deletions(image, order, SHARES)
        self._add_curves(model, table, model.extract(model.in_views(erased))[0], targets)

    def _blinded(self, extractor: Extractor) -> Extractor:
        """It is saved and loaded first: one fresh from training may write to the shared cache."""
        with tempfile.TemporaryDirectory() as folder:
            extractor.save(Path(folder))
            return randomised(extractor.load(Path(folder)), self._rng)

    def _probe_features(self, model: Model, table: np.ndarray) -> None:
        targets = model.vote.predict(table)
        attributions = model.attributor.attribute(table, targets)
        if not attributions[0]:
            return
        erased = []
        for row, (first, *_) in zip(table, attributions, strict=True):
            self._name = first.method
            ranked = _most_telling_first(model, row, first)
            for order in (ranked, self._rng.permutation(ranked)):
                for share in SHARES:
                    gone = order[: int(np.ceil(share * len(order)))]
                    erased.append(row.copy())
                    erased[-1][gone] = model.mean[gone]
        self._add_curves(model, table, np.array(erased), targets)

    def _add_curves(
        self, model: Model, whole: np.ndarray, erased: np.ndarray, targets: np.ndarray
    ) -> None:
        """`erased` has the features of each image, under each order, at each share."""

        def confidence(table: np.ndarray) -> np.ndarray:
            calibrated = temper(model.vote.predict_proba(table), model.trust.temperature)
            by_image = calibrated.reshape(len(targets), -1, calibrated.shape[1])
            return by_image[np.arange(len(targets)), :, targets]

        before, after = confidence(whole), np.hsplit(confidence(erased), 2)
        for name, curves in zip(("explained", "random"), after, strict=True):
            self._curves[name].append(np.hstack([before, curves]))


def _most_telling_first(model: Model, row: np.ndarray, attribution: Attribution) -> np.ndarray:
    """The columns, by how much each is said to add to the predicted class."""
    numbers = {name: i for i, name in enumerate(model.names)}
    columns = np.array([numbers[name] for name in attribution.weights])
    effects = np.array(list(attribution.weights.values()))
    if attribution.method == "LIME":  # Its weights are slopes, for each standard deviation.
        effects *= (row - model.mean)[columns] / np.maximum(model.scale[columns], 1e-30)
    return columns[np.argsort(-effects)]
