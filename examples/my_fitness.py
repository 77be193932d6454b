"""The cross-validated error of a nearest-centroid classifier."""

import jax
import jax.numpy as jnp
from jax import Array

from bt_jax.selection import Problem


def centroid_error(mask: Array, problem: Problem) -> Array:
    features = problem.features * mask
    membership = jax.nn.one_hot(problem.labels, problem.n_classes)

    def fold_error(fold: Array) -> Array:
        held_out = problem.folds == fold
        train = membership * ~held_out[:, None]
        sums = jnp.matmul(train.T, features, precision="highest")
        centroids = sums / jnp.maximum(train.sum(axis=0), 1)[:, None]
        distances = ((features[:, None] - centroids) ** 2).sum(axis=2)
        wrong = distances.argmin(axis=1) != problem.labels
        return jnp.sum(problem.weights * (wrong & held_out))

    return jax.vmap(fold_error)(jnp.arange(problem.n_folds)).sum()
