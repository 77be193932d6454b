"""Feature selection: a filter, then a search over subsets. See docs/selection.md."""

from bt_jax.selection.compare import compare_optimisers
from bt_jax.selection.comparison import Comparison
from bt_jax.selection.contract import check_optimiser
from bt_jax.selection.feature_tables import FeatureTable, read_features
from bt_jax.selection.fitness import knn, nb
from bt_jax.selection.fitness.interface import Fitness, Problem
from bt_jax.selection.optimisers import gwo
from bt_jax.selection.optimisers.interface import Optimiser
from bt_jax.selection.searching import Objective, search
from bt_jax.selection.selector import IGWOSelector

__all__ = [
    "Comparison",
    "FeatureTable",
    "Fitness",
    "IGWOSelector",
    "Objective",
    "Optimiser",
    "Problem",
    "check_optimiser",
    "compare_optimisers",
    "gwo",
    "knn",
    "nb",
    "read_features",
    "search",
]
