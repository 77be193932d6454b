"""Reads two runs' or evaluations' predictions, pairs them image by image, and compares them."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bt_jax import runs
from bt_jax.core.errors import UserError
from bt_jax.core.spreadsheets import Table, read_table
from bt_jax.data.class_names import class_key
from bt_jax.data.copies import connect
from bt_jax.evaluation.paired import Comparison, compare

Image = tuple[str, str, int]  # A path, any slice, and how often the table has listed them before.


@dataclass(frozen=True)
class _Scored:
    folder: Path
    fingerprint: str | None  # Of all the data. An evaluation has none.
    images: list[Image]
    labels: list[str]  # As `class_key`s, for each model has its own spelling.
    probabilities: dict[str, np.ndarray]  # For each class.
    places: dict[Image, int]  # Each image's line among all the data, where that is recorded.
    groups: list[str]  # For each such line.


def compare_runs(first: Path, second: Path) -> Comparison:
    """Refuses two folders unless they tested the same images, with the same labels."""
    one, other = _read(first), _read(second)
    order = _pair(one, other)
    for row, twin in enumerate(order):
        if one.labels[row] != other.labels[twin]:
            raise UserError(
                f"The labels differ: {one.images[row][0]} is {one.labels[row]!r} in {first}, and "
                f"{other.labels[twin]!r} in {second}. Score both models on one labelling."
            )
    classes = list(dict.fromkeys([*one.probabilities, *other.probabilities, *one.labels]))
    never = np.zeros(len(order))  # For a class that a model lacks.
    tables = [np.transpose([s.probabilities.get(c, never) for c in classes]) for s in (one, other)]
    labels = np.array([classes.index(label) for label in one.labels])
    return compare(labels, tables[0], tables[1][order], _joint_groups(one, other, order))


def _read(folder: Path) -> _Scored:
    file = folder / "predictions.csv"
    if not (file.is_file() and runs.is_finished(folder)):
        raise UserError(
            f"{folder} holds no test results. Give the folder of a finished run, or the --output "
            "of evaluate."
        )
    table = read_table(file, ("path", "label"))
    cells = zip(table.columns, zip(*table.rows, strict=True), strict=True)
    try:
        probabilities = {class_key(k[2:]): np.array(v, float) for k, v in cells if k[:2] == "p_"}
        if not probabilities or not np.isfinite(list(probabilities.values())).all():
            raise ValueError("some are missing")
    except ValueError as error:
        raise UserError(f"{file}: cannot read the probabilities ({error}). Restore it.") from None
    places, groups = {}, []
    for name in ("split.csv", "groups.csv"):
        if (folder / name).is_file():
            listing = read_table(folder / name, ("path", "group"))
            places = {image: line for line, image in enumerate(_images(listing))}
            groups = listing.column("group")
    images = _images(table)
    if not places.keys() >= set(images):
        places, groups = {}, []
    fingerprint = (runs.read_record(folder) or {}).get("data_fingerprint") if places else None
    labels = list(map(class_key, table.column("label")))
    return _Scored(folder, fingerprint, images, labels, probabilities, places, groups)


def _images(table: Table) -> list[Image]:
    seen, images = Counter[tuple[str, str]](), []
    for row in zip(table.column("path"), table.column("slice"), strict=True):
        images.append((*row, seen[row]))
        seen[row] += 1
    return images


def _pair(one: _Scored, other: _Scored) -> list[int]:
    """For each row of `one`, the row of `other` that is the same image."""
    # Equal fingerprints mean equal contents in equal order, wherever the data lay at the time.
    is_same_data = one.fingerprint is not None and one.fingerprint == other.fingerprint

    def rows_of(scored: _Scored) -> dict[Hashable, int]:
        names = [scored.places[image] if is_same_data else image for image in scored.images]
        return {name: row for row, name in enumerate(names)}

    ours, theirs = rows_of(one), rows_of(other)
    if ours.keys() != theirs.keys():
        odd = [(one, row) for name, row in ours.items() if name not in theirs]
        owner, row = (odd or [(other, theirs[name]) for name in theirs if name not in ours])[0]
        raise UserError(
            f"The test sets differ: {one.folder} has {len(ours):,} images and {other.folder} has "
            f"{len(theirs):,}, with {len(ours.keys() & theirs.keys()):,} in common. Only "
            f"{owner.folder} has {owner.images[row][0]}. Run both with the same data settings "
            "(data.path, data.split, data.split_seed), or evaluate both models on the same data."
        )
    return [theirs[name] for name in ours]


def _joint_groups(one: _Scored, other: _Scored, order: list[int]) -> np.ndarray:
    """Images that either folder knows to be related stay together."""
    n = len(order)
    links = []
    for scored, rows in ((one, range(n)), (other, order)):
        if scored.places:
            groups = [scored.groups[scored.places[scored.images[row]]] for row in rows]
            _, firsts, inverse = np.unique(groups, return_index=True, return_inverse=True)
            links.append(firsts[inverse])
    if not links:
        raise UserError(
            f"Neither {one.folder} nor {other.folder} says which images are related, so an "
            "interval would be too narrow. Restore its split.csv or groups.csv."
        )
    return connect(n, np.tile(np.arange(n), len(links)), np.concatenate(links))
