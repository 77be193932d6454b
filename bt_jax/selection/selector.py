"""Paper B's IGWO as a scikit-learn selector: a filter, then a search."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Int
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from bt_jax.core.dealing import grouped_folds
from bt_jax.core.errors import UserError
from bt_jax.selection.filters import FILTERS, filter_scores
from bt_jax.selection.fitness.interface import Problem
from bt_jax.selection.optimisers.grey_wolf import DEFAULT_TRANSFER
from bt_jax.selection.optimisers.interface import Optimiser
from bt_jax.selection.plugins import describe_code, find_fitness, find_optimiser
from bt_jax.selection.searching import SIZE_WEIGHT, Objective, SearchResult, search

FUSED = "all"  # The name of the only search, when there are no families.
FEWEST_FILTERED = 10


class Shortlist(NamedTuple):
    """The columns of one family that passed the filter, best first, and their objective."""

    columns: Int[np.ndarray, " kept"]
    objective: Objective


class IGWOSelector(SelectorMixin, BaseEstimator):
    """Selects features with a filter and then a binary grey wolf search. See docs/selection.md.

    Args:
        n_wolves: Candidates in each generation.
        n_iter: Generations after the random first one.
        k_features: The most features to select, over all families.
        fitness: "knn", "nb", a scikit-learn classifier, a JAX function of `(mask, problem)` or a
            `Fitness`; or "path/to/file.py:name" or "module:name" for one of those.
        random_state: Draws the inner folds and the search.
        filter: "mutual_information", "information_gain", "gain_ratio" or "none".
        keep_fraction: The share of each family that passes the filter. At least 10 columns do.
        optimiser: "gwo", "pso", "genetic", "random", an `Optimiser`, or a reference as above.
        transfer: How "gwo" makes bits of a position: "centred", "sigmoid" or "v_shaped".
        n_folds: Inner folds. They keep each group on one side.
        balance: Whether the error is that of balanced accuracy.
        size_weight: The share of the cost that is subset size. The rest is error.
        families: A label for each column. Each family is then filtered and searched alone.

    Attributes:
        support_: Whether each column is selected.
        history_: For each family, or for "all", lists of each generation's `best_cost` so far
            and `mean_cost`.
        user_code_: For an "optimiser" or "fitness" that is not a built-in name, its `name` and
            `sha256`.
    """

    def __init__(
        self,
        n_wolves: int = 20,
        n_iter: int = 50,
        k_features: int = 200,
        fitness: Any = "knn",
        random_state: Any = 0,
        *,
        filter: str = "mutual_information",
        keep_fraction: float = 0.5,
        optimiser: Any = "gwo",
        transfer: str = DEFAULT_TRANSFER,
        n_folds: int = 5,
        balance: bool = False,
        size_weight: float = SIZE_WEIGHT,
        families: Sequence[Any] | np.ndarray | None = None,
    ) -> None:
        self.n_wolves = n_wolves
        self.n_iter = n_iter
        self.k_features = k_features
        self.fitness = fitness
        self.random_state = random_state
        self.filter = filter
        self.keep_fraction = keep_fraction
        self.optimiser = optimiser
        self.transfer = transfer
        self.n_folds = n_folds
        self.balance = balance
        self.size_weight = size_weight
        self.families = families

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rows that share a value in `groups`, such as a patient, share an inner fold."""
        self.check_settings()
        X, y = validate_data(self, X, y, dtype=[np.float64, np.float32], ensure_min_samples=2)
        check_classification_targets(y)
        check_consistent_length(X, groups)
        seed = self.draw_seed()
        optimiser = find_optimiser(self.optimiser, self.transfer)
        shortlists = self.shortlist(X, y, groups, seed)
        supports, results = self.run(optimiser, shortlists, X.shape[1], [seed])
        self.support_ = supports[0]
        self.history_ = {
            name: {"best_cost": run.best_costs[0].tolist(), "mean_cost": run.mean_costs[0].tolist()}
            for name, run in results.items()
        }
        self.user_code_ = self.describe_user_code()
        return self

    def check_settings(self) -> None:
        """Raises `UserError` for a setting that `fit` would refuse. It needs no data."""
        for name, least in {"n_wolves": 3, "n_iter": 1, "k_features": 1, "n_folds": 2}.items():
            value = getattr(self, name)
            if not isinstance(value, Integral) or int(value) < least:
                raise UserError(f"{name} must be a whole number from {least} up, not {value!r}.")
        for name in ("keep_fraction", "size_weight"):
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 <= float(value) <= 1:
                raise UserError(f"{name} must be a number from 0 to 1, not {value!r}.")
        if self.balance not in (True, False):
            raise UserError(f"balance must be True or False, not {self.balance!r}.")
        if self.filter not in (*FILTERS, "none"):
            raise UserError(f"filter must be {', '.join(FILTERS)} or none, not {self.filter!r}.")
        find_optimiser(self.optimiser, self.transfer)
        find_fitness(self.fitness, seed=0)

    def describe_user_code(self) -> dict[str, dict[str, str]]:
        """What `fit` records in `user_code_`. Known beforehand, it can be part of a cache key."""
        records = {kind: describe_code(getattr(self, kind)) for kind in ("optimiser", "fitness")}
        return {kind: record for kind, record in records.items() if record}

    def draw_seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))

    def shortlist(
        self, table: np.ndarray, labels: np.ndarray, groups: Any, seed: int
    ) -> dict[str, Shortlist]:
        """The first half of `fit`: all that optimisers and seeds can share."""
        classes, labels = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise UserError("Selection needs two classes or more, and these rows hold one class.")
        kept = self._filter(table, labels)
        caps = _share_out(self.k_features, [len(columns) for columns in kept.values()])
        folds = grouped_folds(labels, groups, self.n_folds, seed)
        fitness = find_fitness(self.fitness, seed)
        shortlists = {}
        for (name, columns), cap in zip(kept.items(), caps, strict=True):
            problem = Problem.from_table(table[:, columns], labels, folds, balance=self.balance)
            objective = Objective(fitness, problem, max_size=cap, size_weight=self.size_weight)
            shortlists[name] = Shortlist(columns=columns, objective=objective)
        return shortlists

    def run(
        self,
        optimiser: Optimiser,
        shortlists: dict[str, Shortlist],
        n_columns: int,
        seeds: Sequence[int],
    ) -> tuple[Bool[np.ndarray, "seed column"], dict[str, SearchResult]]:
        """The second half of `fit`, for many seeds at once."""
        supports, results = np.zeros((len(seeds), n_columns), bool), {}
        for name, (columns, objective) in shortlists.items():
            results[name] = search(
                optimiser, objective, seeds, n_candidates=self.n_wolves, n_iter=self.n_iter
            )
            supports[:, columns] = results[name].masks
        return supports, results

    def _filter(self, table: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
        n_columns = table.shape[1]
        families = np.asarray([FUSED] * n_columns if self.families is None else self.families, str)
        if families.shape != (n_columns,):
            raise UserError(
                f"families needs one label for each of the {n_columns} columns, "
                f"and has {families.size}."
            )
        # Without a filter all columns pass, but the cap still needs an order to trim them in.
        name, share = self.filter, self.keep_fraction
        if name == "none":
            name, share = "information_gain", 1
        ranking = np.argsort(-filter_scores(name, table, labels), kind="stable")
        kept = {}
        for family in dict.fromkeys(families.tolist()):
            columns = ranking[families[ranking] == family]
            kept[family] = columns[: max(FEWEST_FILTERED, math.floor(share * len(columns) + 0.5))]
        return kept

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _share_out(total: int, sizes: list[int]) -> list[int]:
    """Equal caps that sum to `total` at most. What a small family cannot use goes to the others."""
    if total < len(sizes):
        raise UserError(
            f"k_features is {total}, but each of the {len(sizes)} families keeps a feature. "
            "Raise k_features, or search the fused features."
        )
    caps = [0] * len(sizes)
    for served, family in enumerate(np.argsort(sizes, kind="stable")):
        caps[family] = min(sizes[family], (total - sum(caps)) // (len(sizes) - served))
    return caps
