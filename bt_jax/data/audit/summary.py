"""The figures of one collection."""

from dataclasses import dataclass

import numpy as np

from bt_jax.core.dealing import deal
from bt_jax.data.audit.pool import Collection, Pool
from bt_jax.data.audit.probes import Shortcut, Tests, find_shortcuts, nearest_neighbour
from bt_jax.data.groups import has_two_labels, join_patients
from bt_jax.data.splits import given_partition

_N_FOLDS = 5


@dataclass(frozen=True)
class Counts:
    name: str
    images: int
    pictures: int
    groups: int
    with_patient: int
    copied_in: dict[str, int]  # Images with a copy in each other collection.


@dataclass(frozen=True)
class Leak:
    """Of some held-out images, how many have a relative on a side that is learned from."""

    held_out: str
    learned_from: str
    images: int
    by_picture: int
    by_patient: int | None  # Copies included. None if no patient is known.
    by_group: int  # Both included, and look-alikes.


@dataclass(frozen=True)
class Summary:
    total: Counts
    classes: list[Counts]
    blank: int
    largest_group: int
    two_labels: int  # Pictures.
    inherited_patients: int  # Images.
    leaks: list[Leak]
    nearest_neighbour: dict[str, float]  # Its accuracy on each split. The grouped one is last.
    shortcuts: list[Shortcut]
    notes: tuple[str, ...]


def summarise(pool: Pool, collection: Collection) -> Summary:
    dataset, span = collection.dataset, collection.span
    labels, rows = dataset.labels, np.arange(span.start, span.stop)
    picture, group = pool.groups.picture[span], pool.groups.group[span]
    held_out = _held_out(collection)
    accuracies, shortcuts = {}, []
    if len(np.unique(labels)) > 1 and len(np.unique(group)) > 1:
        grouped = _folds(labels, group)
        splits = {name: tests for name, (tests, *_) in list(held_out.items())[:1]}
        splits = splits or {"random folds": _folds(labels, rows)}
        accuracies = {
            name: nearest_neighbour(pool.thumbnails[span], labels, tests)
            for name, tests in {**splits, "grouped folds": grouped}.items()
        }
        shortcuts = find_shortcuts(pool.thumbnails[span], pool.shapes[span], labels, group, grouped)
    return Summary(
        total=_count(pool, collection, collection.name, rows),
        classes=[
            _count(pool, collection, name, rows[labels == label])
            for label, name in enumerate(dataset.classes)
        ],
        blank=int(pool.blank[span].sum()),
        largest_group=int(np.bincount(group).max()),
        two_labels=int(has_two_labels(picture, labels).sum()),
        inherited_patients=int(np.sum((pool.patients[span] >= 0) & (pool.own_patients[span] < 0))),
        leaks=[_leak(pool, span, name, *sides) for name, sides in held_out.items()],
        nearest_neighbour=accuracies,
        shortcuts=shortcuts,
        notes=dataset.notes,
    )


def _held_out(collection: Collection) -> dict[str, tuple[Tests, np.ndarray, str]]:
    """For each division that the data gives: its tests, the rows it covers, the others' name."""
    given, folds = given_partition(collection.dataset), collection.dataset.folds
    everything = np.arange(len(collection.dataset.rows))
    divisions = {}
    if 0 < len(given.test) < len(everything):
        others = "training or validation" if len(given.validation) else "training"
        divisions["the given test set"] = [given.test], everything, others
    if len(given.validation) and len(given.train):
        both = given.seen
        divisions["the given validation set"] = [given.validation], both, "training"
    if folds is not None and np.ptp(folds):
        divisions["the given folds"] = _tests(folds), everything, "another fold"
    return divisions


def _leak(pool: Pool, span: slice, name: str, tests: Tests, rows: np.ndarray, others: str) -> Leak:
    def count(ids: np.ndarray) -> int:
        return sum(int(np.isin(ids[test], ids[np.setdiff1d(rows, test)]).sum()) for test in tests)

    picture, patients = pool.groups.picture[span], pool.patients[span]
    return Leak(
        held_out=name,
        learned_from=others,
        images=sum(map(len, tests)),
        by_picture=count(picture),
        by_patient=count(join_patients(picture, patients)) if (patients >= 0).any() else None,
        by_group=count(pool.groups.group[span]),
    )


def _count(pool: Pool, collection: Collection, name: str, rows: np.ndarray) -> Counts:
    picture = pool.groups.picture
    return Counts(
        name=name,
        images=len(rows),
        pictures=len(np.unique(picture[rows])),
        groups=len(np.unique(pool.groups.group[rows])),
        with_patient=int(np.sum(pool.patients[rows] >= 0)),
        copied_in={
            other.name: int(np.isin(picture[rows], picture[other.span]).sum())
            for other in pool.collections
            if other is not collection
        },
    )


def _folds(labels: np.ndarray, groups: np.ndarray) -> Tests:
    return _tests(deal(labels, groups, [1 / _N_FOLDS] * _N_FOLDS, np.random.default_rng(0)))


def _tests(folds: np.ndarray) -> Tests:
    return [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
