"""Examples of each kind of pair, so that a reader can judge the matching by eye."""

from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
from jaxtyping import UInt8

from bt_jax.core.views import View
from bt_jax.data import signatures
from bt_jax.data.audit.pool import Pool
from bt_jax.data.copies import Pairs
from bt_jax.data.decoding import decode

_VIEW = View(128)
_PAIRS_SHOWN = 12
# In the order of `signatures.turn`.
_TURNS = (
    *("the same way up", "mirrored", "flipped top to bottom", "turned by half"),
    *("mirrored and turned", "turned by a quarter", "turned by a quarter", "mirrored and turned"),
)


@dataclass(frozen=True)
class Shown:
    pixels: UInt8[np.ndarray, "128 128"]
    name: str
    facts: list[str]


@dataclass(frozen=True)
class Example:
    images: list[Shown]
    similarity: float
    relation: str


@dataclass(frozen=True)
class Gallery:
    title: str
    examples: list[Example]


def make_galleries(pool: Pool) -> list[Gallery]:
    pairs, group, picture = pool.pairs, pool.groups.group, pool.groups.picture
    sizes = [len(collection.dataset.rows) for collection in pool.collections]
    source, sides = np.repeat(np.arange(len(sizes)), sizes), _sides(pool)

    def differ(values: np.ndarray) -> np.ndarray:
        return values[pairs.first] != values[pairs.second]

    # Two collections may have other names for one class, so both must know both labels.
    knows = np.zeros((len(sizes), pool.labels.max() + 1), bool)
    knows[source, pool.labels] = True
    comparable = (
        knows[source[pairs.first], pool.labels[pairs.second]]
        & knows[source[pairs.second], pool.labels[pairs.first]]
    )
    within = pairs.is_copy & ~differ(source)
    kinds = {
        "Copies on two sides of the given split": within & differ(sides),
        "Copies with different labels": pairs.is_copy & differ(pool.labels) & comparable,
        "Copies in two collections": pairs.is_copy & differ(source),
        "Other copies": within & ~differ(sides) & ~differ(pool.labels),
        "Look-alikes that stay together": differ(picture) & ~differ(group),
    }
    names = pool.class_names()
    facts = [names, sides.tolist()]
    if len(sizes) > 1:
        facts.append([pool.collections[each].name for each in source])
    return [
        Gallery(title, _examples(pool, _spread(pairs[chosen], picture), facts))
        for title, chosen in kinds.items()
        if chosen.any()
    ]


def _sides(pool: Pool) -> np.ndarray:
    sides: list[str] = []
    for dataset in (collection.dataset for collection in pool.collections):
        if dataset.splits is not None:
            sides += dataset.splits.tolist()
        elif dataset.folds is not None:
            sides += [f"fold {fold}" for fold in dataset.folds]
        else:
            sides += [""] * len(dataset.rows)
    return np.array(sides)


def _spread(pairs: Pairs, picture: np.ndarray) -> Pairs:
    """Pairs of distinct pictures, evenly from the closest to the least close."""
    pairs = pairs.strongest_for_each(picture[pairs.first])
    order = np.argsort(-pairs.similarity, kind="stable")
    return pairs[order[np.linspace(0, len(order) - 1, min(len(order), _PAIRS_SHOWN), dtype=int)]]


def _examples(pool: Pool, pairs: Pairs, facts: list[list[str]]) -> list[Example]:
    rows = np.union1d(pairs.first, pairs.second)
    pixels = decode([pool.rows[row] for row in rows], [_VIEW], None).pixels[_VIEW]
    shown = {}
    for row, image in zip(rows, pixels, strict=True):
        number, (height, width) = pool.rows[row].slice, pool.shapes[row]
        name = PurePath(pool.rows[row].path).name + ("" if number is None else f", slice {number}")
        shown[row] = Shown(image, name, [*(f[row] for f in facts if f[row]), f"{width} × {height}"])
    turns = signatures.best_turns(
        signatures.sign(pool.thumbnails[pairs.first]),
        signatures.sign(pool.thumbnails[pairs.second]),
    )
    return [
        Example(
            images=[shown[pairs.second[n]], shown[pairs.first[n]]],
            similarity=float(pairs.similarity[n]),
            relation=_TURNS[turn] if pairs.is_copy[n] else "",
        )
        for n, turn in enumerate(turns)
    ]
