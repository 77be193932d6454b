"""Groups: the rows that must stay on one side of a split."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet

from bt_jax.core.dealing import count_classes
from bt_jax.core.views import Thumbnails
from bt_jax.data import copies, overlay, signatures
from bt_jax.data.copies import Pairs, connect

# Chains of look-alikes run from one patient into the next, so the groups that they grow are
# limited: to a share of a class's pictures, and for faint links also to about one patient's scans.
LARGEST_SHARE = 0.5
LARGEST_FAINT_SHARE = 0.2
LARGEST_FAINT_GROUP = 60
FEWEST_GROUPS = 3  # Of each class: one for each side.
BEYOND_CHANCE = 0.8  # A similarity that two patients were not seen to reach.
NEAR_COPY = 0.85  # From here up, a link holds whatever the labels and patients say.
STANDING_OUT = 0.4  # The share of the way from an ordinary pair's similarity to 1.
_SAMPLE = 128  # Pictures of each class that show what is ordinary.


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
    return group_pairs(match(thumbnails, labels, patients, blank), labels, patients)


def match(
    thumbnails: Thumbnails,
    labels: Int[np.ndarray, " row"],
    patients: Int[np.ndarray, " row"] | None,
    blank: Bool[np.ndarray, " row"],
) -> Pairs:
    """The pairs of copies and look-alikes from which groups are made."""
    pairs = copies.find_pairs(thumbnails, blank)
    picture = _pictures(pairs, len(labels))
    rows = np.flatnonzero(~blank)
    distinct = rows[np.unique(picture[rows], return_index=True)[1]]
    rng = np.random.default_rng(0)
    samples = [
        thumbnails[rng.permutation(distinct[labels[distinct] == label])[:_SAMPLE]]
        for label in range(labels.max() + 1)
    ]
    found = [_standing_out(pairs, labels, samples)]
    if (unknown := np.ones(len(labels), bool) if patients is None else patients < 0).any():
        pairs = copies.find_reframed(thumbnails, distinct)
        pairs = pairs[unknown[pairs.first] | unknown[pairs.second]]
        found.append(_standing_out(pairs, labels, list(map(overlay.cropped_to_head, samples))))
    return Pairs.join([_beyond_chance(pairs, picture, labels) for pairs in found])


def group_pairs(
    pairs: Pairs, labels: Int[np.ndarray, " row"], patients: Int[np.ndarray, " row"] | None
) -> Groups:
    """`find_groups` for pictures that are already matched."""
    patients = np.full(len(labels), -1) if patients is None else patients
    picture = _pictures(pairs, len(labels))
    certain = join_patients(picture, patients)
    # A copy of a known patient's slice is that patient's too.
    unknown = ~np.isin(certain, certain[patients >= 0])
    same_label = labels[pairs.first] == labels[pairs.second]
    may_be_one_scan = same_label & (unknown[pairs.first] | unknown[pairs.second])
    alike = pairs[
        (may_be_one_scan | (pairs.similarity >= NEAR_COPY))
        & (certain[pairs.first] != certain[pairs.second])
    ]
    group, was_cut = _join_look_alikes(certain, picture, labels, alike)
    return Groups(picture, group, _describe(picture, group, labels, unknown, was_cut))


def join_patients(picture: np.ndarray, patients: np.ndarray) -> Int[np.ndarray, " row"]:
    """Numbers from 0, equal for rows that a chain of copies and known patients connects."""
    known = np.flatnonzero(patients >= 0)
    _, first_row, patient = np.unique(patients[known], return_index=True, return_inverse=True)
    joined = connect(picture.max() + 1, picture[known], picture[known[first_row[patient]]])
    return np.unique(joined[picture], return_inverse=True)[1]


def has_two_labels(picture: np.ndarray, labels: np.ndarray) -> Bool[np.ndarray, " picture"]:
    return np.count_nonzero(count_classes(picture, labels), axis=1) > 1


def _pictures(pairs: Pairs, n_rows: int) -> Int[np.ndarray, " row"]:
    return connect(n_rows, pairs.first[pairs.is_copy], pairs.second[pairs.is_copy])


def _standing_out(pairs: Pairs, labels: np.ndarray, samples: list[Thumbnails]) -> Pairs:
    """Drops pairs that are hardly closer than any two of their class, as in registered scans."""
    ordinary = np.zeros(len(samples))
    for label, signed in enumerate(map(signatures.sign, samples)):
        if len(signed) > FEWEST_GROUPS:
            similarity = signatures.similarity(signed, signed)[np.tril_indices(len(signed), -1)]
            ordinary[label] = np.quantile(similarity, 0.25)
    least = ordinary + STANDING_OUT * (1 - ordinary)
    return pairs[pairs.is_copy | (pairs.similarity >= least[labels[pairs.first]])]


def _beyond_chance(pairs: Pairs, picture: np.ndarray, labels: np.ndarray) -> Pairs:
    """Drops a pair if a picture of another label, so of another patient, is as close to either.

    Otherwise grouping would take away chance matches that are right and leave those that are
    wrong, and figures would come out too low.
    """
    is_certain = pairs.is_copy | (pairs.similarity >= BEYOND_CHANCE)
    strangers = pairs[(labels[pairs.first] != labels[pairs.second]) & ~is_certain]
    chance = np.zeros(len(picture), np.float32)
    for rows in (strangers.first, strangers.second):
        np.maximum.at(chance, picture[rows], strangers.similarity)
    chance = chance[picture]
    is_closer = pairs.similarity > np.maximum(chance[pairs.first], chance[pairs.second])
    return pairs[is_certain | is_closer]


def _join_look_alikes(
    certain: np.ndarray, picture: np.ndarray, labels: np.ndarray, alike: Pairs
) -> tuple[np.ndarray, bool]:
    """Single linkage, closest first. Also says whether a clear link had to be left out."""
    distinct = np.unique(picture * (labels.max() + 1) + labels, return_index=True)[1]
    sizes = count_classes(certain[distinct], labels[distinct])
    n_groups = np.count_nonzero(sizes, axis=0)
    clear_limit = LARGEST_SHARE * sizes.sum(axis=0)
    faint_limit = np.minimum(LARGEST_FAINT_SHARE * sizes.sum(axis=0), LARGEST_FAINT_GROUP)
    joined = DisjointSet(range(len(sizes)))
    was_cut = False
    for first, second, is_clear in _spanning_links(alike, certain):
        a, b = joined[first], joined[second]
        shared = (sizes[a] > 0) & (sizes[b] > 0)
        too_large = sizes[a] + sizes[b] > (clear_limit if is_clear else faint_limit)
        if (shared & (too_large | (n_groups <= FEWEST_GROUPS))).any():
            was_cut |= is_clear
        else:
            joined.merge(a, b)
            sizes[joined[a]] = sizes[a] + sizes[b]
            n_groups -= shared
    return np.unique([joined[node] for node in certain.tolist()], return_inverse=True)[1], was_cut


def _spanning_links(pairs: Pairs, node: np.ndarray) -> list[tuple[int, int, bool]]:
    """The closest links that connect the nodes as `pairs` does, and whether each is clear."""
    n = node.max() + 1
    pairs = pairs.strongest_for_each(node[pairs.first] * n + node[pairs.second])
    distance = 2 - pairs.similarity.astype(float)  # Never zero, which would mean no link.
    graph = sparse.coo_array((distance, (node[pairs.first], node[pairs.second])), shape=(n, n))
    forest = sparse.csgraph.minimum_spanning_tree(graph).tocoo()
    columns = forest.row, forest.col, forest.data <= 2 - copies.LOOK_ALIKE
    order = np.argsort(forest.data, kind="stable")
    return list(zip(*(column[order].tolist() for column in columns), strict=True))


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
            "Chains of look-alikes ran through most of a class, and were cut at their weakest "
            "links so that it can be split. Similar slices may therefore lie on two sides."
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
