"""Models that know nothing of tumours. Where they score well, the data gives its labels away."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from bt_jax.core.dealing import count_classes
from bt_jax.core.views import Thumbnails

_QUERIES_PER_FOLD = 1500
_BATCH = 4096
_BORDER = 2  # Pixels of a thumbnail.
_TELLING_MARGIN = 0.05

Tests = list[Int[np.ndarray, " tested"]]  # Each is scored by a model of all other rows.


@dataclass(frozen=True)
class Shortcut:
    clue: str
    balanced_accuracy: float
    chance: float
    is_telling: bool


def nearest_neighbour(thumbnails: Thumbnails, labels: np.ndarray, tests: Tests) -> float:
    """The accuracy of giving a test image the label of the closest one, pixel by pixel."""
    accuracies = []
    for test in tests:
        queries = np.random.default_rng(0).permutation(test)[:_QUERIES_PER_FOLD]
        asked = _pixels(thumbnails[queries])
        train = np.setdiff1d(np.arange(len(labels)), test)
        best, nearest = np.full(len(queries), -np.inf), np.empty(len(queries), np.int64)
        for start in range(0, len(train), _BATCH):
            batch = train[start : start + _BATCH]
            known = _pixels(thumbnails[batch])
            # The squared distance, negated and halved, less a term that all candidates share.
            closeness = asked @ known.T - np.einsum("ij,ij->i", known, known) / 2
            highest = closeness.max(axis=1)
            nearest = np.where(highest > best, batch[closeness.argmax(axis=1)], nearest)
            best = np.maximum(best, highest)
        accuracies.append(np.mean(labels[nearest] == labels[queries]))
    return float(np.average(accuracies, weights=list(map(len, tests))))


def find_shortcuts(
    thumbnails: Thumbnails, shapes: np.ndarray, labels: np.ndarray, groups: np.ndarray, tests: Tests
) -> list[Shortcut]:
    """How well a small tree tells the label from an image's size alone, or its border alone."""
    edges = (slice(_BORDER), slice(-_BORDER, None))
    sides = [side for edge in edges for side in (thumbnails[:, edge], thumbnails[:, :, edge])]
    clues = {
        "size": np.column_stack([shapes, shapes[:, 0] / shapes[:, 1]]),
        "border": np.column_stack(
            [x for side in sides for x in (side.mean((1, 2)), side.std((1, 2)))]
        ),
    }
    present = np.unique(labels)
    chance = 1 / len(present)
    # The most that a mean of recalls can vary by luck, with groups as the independent samples.
    # A few large groups count for little (Kish's effective sample size).
    sizes = count_classes(groups, labels)[:, present]
    n_groups = sizes.sum(axis=0) ** 2 / (sizes**2).sum(axis=0)
    standard_error = 0.5 * chance * np.sqrt(np.sum(1 / n_groups))
    least_telling = chance + max(_TELLING_MARGIN, 2 * standard_error)
    folds = [(np.setdiff1d(np.arange(len(labels)), test), test) for test in tests]
    tree = DecisionTreeClassifier(
        max_depth=6, min_samples_leaf=3, class_weight="balanced", random_state=0
    )
    shortcuts = []
    for clue, features in clues.items():
        is_right = cross_val_predict(tree, features, labels, cv=folds) == labels
        score = float(np.mean([is_right[labels == label].mean() for label in present]))
        shortcuts.append(Shortcut(clue, score, chance, is_telling=bool(score > least_telling)))
    return shortcuts


def _pixels(thumbnails: Thumbnails) -> Float[np.ndarray, "image pixel"]:
    return thumbnails.reshape(len(thumbnails), -1).astype(np.float32)
