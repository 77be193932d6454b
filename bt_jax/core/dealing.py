"""Deals whole groups to the sides of a split, so that each side gets its share of each class."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from bt_jax.core.errors import UserError

_ATTEMPTS = 20


def deal(
    labels: Int[np.ndarray, " row"],
    groups: Int[np.ndarray, " row"],
    shares: Sequence[float],
    rng: np.random.Generator,
) -> Int[np.ndarray, " row"]:
    """Each row's side. A class with too few groups for all sides goes to the first ones listed."""
    groups = np.unique(groups, return_inverse=True)[1]
    counts = count_classes(groups, np.unique(labels, return_inverse=True)[1])
    n_sides = len(shares)
    possible = np.arange(n_sides)[:, None] < np.count_nonzero(counts, axis=0)
    attempts = []
    # Groups that hold several classes can block one another, which another order may undo.
    for _ in range(_ATTEMPTS):
        side = _deal_by_share(counts, np.asarray(shares), rng)
        present = _fill_gaps(side, counts, n_sides)
        attempts.append((present.sum(axis=1).tolist(), side))
        if present.sum() == possible.sum():
            return side[groups]
    return max(attempts, key=lambda attempt: attempt[0])[1][groups]


def grouped_folds(
    labels: np.ndarray, groups: np.ndarray | None, n_folds: int, seed: int
) -> np.ndarray:
    """Each row's fold, with the classes spread evenly. Without groups, each row is its own.

    Very small data gets fewer folds than asked for, so read their number from the result.
    """
    groups = np.arange(len(labels)) if groups is None else groups
    largest_class = int(np.unique(labels, return_counts=True)[1].max())
    n_folds = min(n_folds, len(np.unique(groups)), largest_class)
    if n_folds < 2:
        raise UserError(
            f"Cannot cross-validate {len(labels)} sample(s) in {len(np.unique(groups))} group(s): "
            "that takes two groups, and two rows of one class."
        )
    folds = deal(labels, groups, [1 / n_folds] * n_folds, np.random.default_rng(seed))
    if not folds.any():  # No class has a second group.
        folds = np.unique(groups, return_inverse=True)[1] % n_folds
    return np.unique(folds, return_inverse=True)[1]


def count_classes(group: np.ndarray, labels: np.ndarray) -> Int[np.ndarray, "group label"]:
    counts = np.zeros((group.max() + 1, labels.max() + 1), np.int64)
    np.add.at(counts, (group, labels), 1)
    return counts


def _deal_by_share(counts: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Gives each group to the side that is furthest from full, as Sainte-Laguë gives out seats."""
    # The total is one more class of little weight, to spread rare classes over different sides.
    counts = np.column_stack([counts, counts.sum(axis=1)])
    weights = counts / counts.sum(axis=0)
    needs = weights * np.append(np.ones(counts.shape[1] - 1), 1e-3)
    held = np.zeros((len(shares), counts.shape[1]))
    side = np.empty(len(counts), np.int64)
    # Large groups tend to come first, so that small ones can even things out.
    for group in np.argsort(-counts[:, -1] * rng.random(len(counts))):
        side[group] = ((held + weights[group] / 2) @ needs[group] / shares).argmin()
        held[side[group]] += weights[group]
    return side


def _fill_gaps(side: np.ndarray, counts: np.ndarray, n_sides: int) -> np.ndarray:
    """Moves groups to sides that lack a class, and returns which side then has which class."""
    holds = counts > 0
    n_holders = np.stack([holds[side == each].sum(axis=0) for each in range(n_sides)])
    for needy, label in np.ndindex(n_holders.shape):
        if n_holders[needy, label]:
            continue
        is_spare = ~(holds & (n_holders[side] == 1)).any(axis=1)
        donors = np.flatnonzero(holds[:, label] & (is_spare | (side > needy)))
        if len(donors):
            group = donors[np.lexsort((counts[donors].sum(axis=1), ~is_spare[donors]))[0]]
            n_holders[side[group]] -= holds[group]
            n_holders[needy] += holds[group]
            side[group] = needy
    return n_holders > 0
