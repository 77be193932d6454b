"""Whether a picture is like the training images. It reads pixels, so it serves every model.

A classifier's own features are no guide: they were made to part classes, and put a photograph
wherever it happens to fall. Here a support vector machine parts the layouts of the training images,
and of variations on them, from those of generated decoys. Whatever is far from both is a decoy too.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial.distance import cdist

from bt_jax.core.views import Thumbnails
from bt_jax.evaluation.familiarity.layout import describe
from bt_jax.evaluation.familiarity.variations import varied

DECOY_LAYOUTS = Path(__file__).with_name("decoys.npy")  # See decoys.py.
_N_SLICES, _N_VARIED = 400, 800
_N_FOLDS = 3
_FALSE_ALARMS = 0.02  # The most, among training images of groups that the machine has not seen.
_LEANING = -0.25  # On the machine's margin: a picture near the boundary is better doubted.


class Examples(NamedTuple):
    """Slices as they are, and then variations on them."""

    layouts: Float[np.ndarray, "example figure"]
    groups: Int[np.ndarray, " example"]  # Numbered from 0.


def draw_examples(thumbnails: Thumbnails, groups: Int[np.ndarray, " image"]) -> Examples:
    rng = np.random.default_rng(0)
    plain = rng.permutation(len(thumbnails))[:_N_SLICES]
    sources = rng.integers(len(thumbnails), size=_N_VARIED)
    pictures = np.concatenate([thumbnails[plain], varied(thumbnails[sources], rng)])
    numbers = np.unique(groups, return_inverse=True)[1]
    return Examples(layouts=describe(pictures), groups=numbers[np.concatenate([plain, sources])])


@dataclass(frozen=True)
class Familiarity:
    mean: Float[np.ndarray, " figure"]
    scale: Float[np.ndarray, " figure"]
    vectors: Float[np.ndarray, "vector figure"]
    coefficients: Float[np.ndarray, " vector"]
    threshold: float

    @classmethod
    def fit(cls, examples: Examples) -> Self:
        from sklearn.svm import SVC

        known = np.asarray(examples.layouts)
        mean, scale = known.mean(0), known.std(0) + 0.01
        table = (np.vstack([known, np.load(DECOY_LAYOUTS)]) - mean) / scale
        is_decoy = np.arange(len(table)) >= len(known)

        folds = np.arange(len(table))
        if examples.groups.any():
            folds[: len(known)] = examples.groups
        folds %= _N_FOLDS
        n_plain = len(known) - _N_VARIED
        machine, margins = SVC(C=3, gamma="auto"), []
        for fold in np.unique(folds[:n_plain]):
            machine.fit(table[folds != fold], is_decoy[folds != fold])
            margins.extend(machine.decision_function(table[:n_plain][folds[:n_plain] == fold]))
        boundary = max(_LEANING, np.quantile(margins, 1 - _FALSE_ALARMS))
        machine.fit(table, is_decoy)
        threshold = float(boundary - machine.intercept_[0])
        return cls(mean, scale, machine.support_vectors_, machine.dual_coef_[0], threshold)

    def is_unfamiliar(self, thumbnails: Thumbnails) -> Bool[np.ndarray, " image"]:
        layouts = (describe(thumbnails) - self.mean) / self.scale
        likeness = np.exp(-cdist(layouts, self.vectors, "sqeuclidean") / len(self.mean))
        return likeness @ self.coefficients > self.threshold
