"""The fitnesses that ship with the package."""

from bt_jax.selection.fitness.naive_bayes import nb
from bt_jax.selection.fitness.neighbours import knn

FITNESSES = {"knn": knn, "nb": nb}
