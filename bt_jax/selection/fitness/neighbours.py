"""K-nearest neighbours for a whole generation, in tiles of bounded size.

Candidates are scored in teams. One matrix product gives a team's distances from a tile of
held-out rows to their fold's training rows, over only the features that the team uses. On small
tables, and on a GPU, the team is the whole generation and the tile is a whole fold.
"""

from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from bt_jax.selection.fitness.interface import Fitness, Problem
from bt_jax.selection.fitness.layout import padded_size, weighted_error, whole_weights
from bt_jax.selection.fitness.nearest import nearest_labels
from bt_jax.selection.optimisers.interface import Masks

N_NEIGHBOURS = 5
CPU_TILE, GPU_TILE = 2**22, 2**27  # Distances held at once.
_FAR = 1e30  # The distance to a padding row. Infinity times a zero in the product would be NaN.
_N_WIDTHS = 8
_SPARE_ROWS = 12
_LARGEST_TEAM = 32  # Each member adds a feature to the product.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Folds:
    train: Float[Array, "fold feature row"]
    train_labels: Int[Array, "fold row"]  # `n_classes` marks a padding row.
    queries: Float[Array, "fold tile feature query"]
    query_labels: Int[Array, "fold tile query"]
    weights: Int[Array, "fold tile query"]
    n_classes: int = field(metadata={"static": True})
    max_size: int = field(metadata={"static": True})
    largest_team: int = field(metadata={"static": True})


def _prepare(problem: Problem, max_size: int) -> Folds:
    budget = CPU_TILE if jax.default_backend() == "cpu" else GPU_TILE
    held_out = problem.folds == np.arange(problem.n_folds)[:, None]
    # Room for a few more rows, so that folds which are a little uneven still share compiled code.
    n_rows, sizes = padded_size(len(problem.folds)) + _SPARE_ROWS, held_out.sum(axis=1)
    n_train = padded_size(max(n_rows - n_rows // len(sizes), len(problem.folds) - sizes.min()))
    n_queries = padded_size(max(n_rows // len(sizes), sizes.max()))
    n_tiles = -(-n_train * n_queries // budget)
    tile = padded_size(-(-n_queries // n_tiles))

    def gather(members: np.ndarray, size: int) -> np.ndarray:
        """Each fold's row numbers, padded with -1."""
        rows = [np.flatnonzero(member) for member in members]
        return np.stack([np.pad(row, (0, size - len(row)), constant_values=-1) for row in rows])

    train = gather(~held_out, n_train)
    queries = gather(held_out, n_tiles * tile).reshape(-1, n_tiles, tile)
    # Under a tight cap candidates share few features, and a team would multiply mostly zeros.
    sparse = problem.features.shape[1] > 4 * max_size
    put = jax.device_put  # Unlike `jnp.asarray`, it compiles nothing.
    return Folds(
        train=put(problem.features[train].swapaxes(-1, -2)),
        train_labels=put(np.where(train < 0, problem.n_classes, problem.labels[train])),
        queries=put(problem.features[queries].swapaxes(-1, -2)),
        query_labels=put(problem.labels[queries]),
        weights=put(np.where(queries < 0, 0, whole_weights(problem.weights)[queries])),
        n_classes=problem.n_classes,
        max_size=max_size,
        largest_team=1 if sparse else int(np.clip(budget // (n_train * tile), 1, _LARGEST_TEAM)),
    )


def _errors(masks: Masks, folds: Folds) -> Array:
    n_masks, n_features = masks.shape
    n_teams = -(-n_masks // folds.largest_team)
    teams = jnp.pad(masks, ((0, -n_masks % n_teams), (0, 0))).reshape(n_teams, -1, n_features)
    return lax.map(partial(_team_errors, folds=folds), teams).reshape(-1)[:n_masks]


def _team_errors(team: Masks, folds: Folds) -> Array:
    used = team.any(axis=0)
    width = min(len(used), len(team) * folds.max_size)
    narrowest: int | Array
    if len(team) > 1 and width == len(used):  # Such a team uses nearly every feature.
        products, narrowest = [partial(_distances, folds, team.astype(jnp.float32), slice(None))], 0
    else:
        # The features in use come first. The rest repeat column 0, and are masked out.
        columns = jnp.flatnonzero(used, size=width)
        masks = (team[:, columns] & (jnp.arange(width) < used.sum())).astype(jnp.float32)
        # So a lone candidate's product can stop at the next of a few widths.
        step = -(-width // _N_WIDTHS) if len(team) == 1 else width
        products = [
            partial(_distances, folds, masks[:, :end], columns[:end])
            for end in range(step, width + step, step)
        ]
        narrowest = (used.sum() - 1) // step
    n_folds, n_tiles, _ = folds.weights.shape

    def mistakes(number: Array) -> Bool[Array, "team query"]:
        fold, tile = jnp.divmod(number, n_tiles)
        distances = lax.switch(narrowest, products, fold, tile)
        labels = folds.train_labels[fold]
        neighbours = nearest_labels(distances, labels, folds.n_classes + 1, N_NEIGHBOURS)
        predicted = _majority(neighbours, folds.n_classes).reshape(len(team), -1)
        return predicted != folds.query_labels[fold, tile]

    wrong = lax.map(mistakes, jnp.arange(n_folds * n_tiles))
    return weighted_error(wrong.swapaxes(0, 1).reshape(len(team), -1), folds.weights.ravel())


def _distances(
    folds: Folds,
    masks: Float[Array, "team column"],
    columns: Int[Array, " column"] | slice,
    fold: Array,
    tile: Array,
) -> Float[Array, "row team*query"]:
    """|t|² + |q|² - 2 t·q. The norms ride along as extra features, to save passes over it."""
    train, queries = folds.train[fold, columns], folds.queries[fold, tile, columns]
    padding = folds.train_labels[fold] == folds.n_classes
    train_norms = jnp.where(padding, _FAR, jnp.matmul(masks, train**2, precision="highest"))
    query_norms = jnp.matmul(masks, queries**2, precision="highest").reshape(1, -1)
    owner = jnp.repeat(jnp.eye(len(masks), dtype=masks.dtype), queries.shape[1], axis=1)
    masked = jax.vmap(lambda mask: mask[:, None] * queries, out_axes=1)(masks)
    left = jnp.concatenate([train_norms, jnp.ones_like(train_norms[:1]), train])
    right = jnp.concatenate([owner, query_norms, -2 * masked.reshape(len(masked), -1)])
    return jnp.matmul(left.T, right, precision="highest")


def _majority(neighbours: Int[Array, "k query"], n_classes: int) -> Int[Array, " query"]:
    """The commonest label, and of those the lowest, as in scikit-learn."""
    votes = sum((neighbours == voter).astype(jnp.int32) for voter in neighbours)
    standing = jnp.where(neighbours == n_classes, 0, votes * n_classes - neighbours)
    return -standing.max(axis=0) % n_classes


knn = Fitness(errors=_errors, prepare=_prepare)
