"""Groups: the rows that must stay on one side of a split."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse

from bt_jax.data import copies
from bt_jax.data.copies import Pairs, connect
from bt_jax.data.signatures import Thumbnails

# Look-alikes grow no group past this share of a class, which leaves a group for each side.
LARGEST_SHARE = 0.4
# For cache keys. Raise the number when the method changes.
VERSION = (
    1,
    copies.SURE_COPY,
    copies.POSSIBLE_COPY,
    copies.LOOK_ALIKE,
    copies.SAME_PIXELS,
    LARGEST_SHARE,
)


@dataclass(frozen=True)
class Groups:
    picture: Int[np.ndarray, " row"]  # Equal for copies.
    group: Int[np.ndarray, " row"]  # Equal for copies, a patient's slices and look-alikes.
    notes: tuple[str, ...] = ()


def find_groups(
    thumbnails: Thumbnails,
    labels: Int[np.ndarray, " row"],
    patients: Int[np.ndarray, " row"] | None,
    blank: Bool[np.ndarray, " row"],
) -> Groups:
    """Joins copies and patients, and look-alikes of one label where a patient is unknown."""
    return group_pairs(copies.find_pairs(thumbnails, blank), labels, patients)


def group_pairs(
    pairs: Pairs, labels: Int[np.ndarray, " row"], patients: Int[np.ndarray, " row"] | None
) -> Groups:
    """`find_groups` for pictures that are already matched."""
    patients = np.full(len(labels), -1) if patients is None else patients
    picture = connect(len(labels), pairs.first[pairs.is_copy], pairs.second[pairs.is_copy])
    certain = join_patients(picture, patients)
    unknown = patients < 0
    alike = pairs[
        (labels[pairs.first] == labels[pairs.second])
        & (unknown[pairs.first] | unknown[pairs.second])
        & (certain[pairs.first] != certain[pairs.second])
    ]
    group, was_cut = _join_look_alikes(certain, labels, alike)
    return Groups(picture, group, _describe(picture, group, labels, unknown, was_cut))


def join_patients(picture: np.ndarray, patients: np.ndarray) -> Int[np.ndarray, " row"]:
    """Numbers from 0, equal for rows that a chain of copies and known patients connects."""
    known = np.flatnonzero(patients >= 0)
    _, first_row, patient = np.unique(patients[known], return_index=True, return_inverse=True)
    joined = connect(len(picture), picture[known], picture[known[first_row[patient]]])
    return np.unique(joined[picture], return_inverse=True)[1]


def count_classes(group: np.ndarray, labels: np.ndarray) -> Int[np.ndarray, "group label"]:
    counts = np.zeros((group.max() + 1, labels.max() + 1), np.int64)
    np.add.at(counts, (group, labels), 1)
    return counts


def has_two_labels(picture: np.ndarray, labels: np.ndarray) -> Bool[np.ndarray, " picture"]:
    return np.count_nonzero(count_classes(picture, labels), axis=1) > 1


def _join_look_alikes(
    certain: np.ndarray, labels: np.ndarray, alike: Pairs
) -> tuple[np.ndarray, bool]:
    """Single linkage, closest first. Also says whether any link was left out for its size."""
    counts = count_classes(certain, labels)
    limit = LARGEST_SHARE * counts.sum(axis=0)
    parent = list(range(len(counts)))

    def root(node: int) -> int:
        while parent[node] != node:
            parent[node] = parent[parent[node]]
            node = parent[node]
        return node

    was_cut = False
    for first, second in _spanning_links(alike, len(labels)):
        a, b = root(certain[first]), root(certain[second])
        if a == b:
            continue
        if counts[a, labels[first]] + counts[b, labels[first]] > limit[labels[first]]:
            was_cut = True
        else:
            parent[b] = a
            counts[a] += counts[b]
    return np.unique([root(node) for node in certain], return_inverse=True)[1], was_cut


def _spanning_links(pairs: Pairs, n_rows: int) -> list[tuple[int, int]]:
    """The closest links that connect all that `pairs` does, closest first."""
    distance = 2 - pairs.similarity  # Never zero, which would mean no link.
    graph = sparse.coo_array((distance, (pairs.first, pairs.second)), shape=(n_rows, n_rows))
    forest = sparse.csgraph.minimum_spanning_tree(graph).tocoo()
    order = np.argsort(forest.data, kind="stable")
    return list(zip(forest.row[order].tolist(), forest.col[order].tolist(), strict=True))


def _describe(
    picture: np.ndarray, group: np.ndarray, labels: np.ndarray, unknown: np.ndarray, was_cut: bool
) -> tuple[str, ...]:
    n_rows, largest = len(group), np.bincount(group).max()
    notes = [
        f"The {n_rows:,} images show {picture.max() + 1:,} distinct pictures, and form "
        f"{group.max() + 1:,} groups. The largest group holds {largest:,}."
    ]
    if unknown.any():
        scope = "" if unknown.all() else f" for {unknown.sum():,} of the {n_rows:,} images"
        notes.append(
            f"Patients are unknown{scope}, so slices of one label that look like neighbours in a "
            "scan were grouped. That misses a patient's other views, so figures may still be too "
            "high: a manifest with a patient for each image gives safer ones."
        )
    if was_cut:
        notes.append(
            f"Chains of look-alikes ran through over {LARGEST_SHARE:.0%} of a class, and were cut "
            "at their weakest links so that the class can be split."
        )
    if largest > max(n_rows / 2, 1):
        notes.append(
            f"One group swallows the data: copies and patients join {largest:,} of the "
            f"{n_rows:,} images. Look for a placeholder patient ID, or one picture that is filed "
            "under many patients."
        )
    if n_conflicts := has_two_labels(picture, labels).sum():
        notes.append(
            f"Pictures whose copies carry different labels: {n_conflicts:,}. "
            "The audit command shows them."
        )
    return tuple(notes)
