"""Runs optimisers against one another at an equal budget, selecting inside outer folds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_consistent_length, check_X_y

from bt_jax.core.dealing import grouped_folds
from bt_jax.core.errors import UserError
from bt_jax.core.progress import progress
from bt_jax.selection.comparison import Comparison, Trials
from bt_jax.selection.feature_tables import FeatureTable, read_features
from bt_jax.selection.fitness.adapters import seeded
from bt_jax.selection.fitness.neighbours import N_NEIGHBOURS
from bt_jax.selection.optimisers import OPTIMISERS
from bt_jax.selection.optimisers.interface import Optimiser
from bt_jax.selection.plugins import describe_code, find_classifier, find_optimiser
from bt_jax.selection.selector import IGWOSelector

Source = str | Path | FeatureTable


def compare_optimisers(
    tables: Source | Sequence[Source],
    optimisers: Sequence[str] | Mapping[str, Any] = tuple(OPTIMISERS),
    *,
    selector: IGWOSelector | None = None,
    classifier: BaseEstimator | None = None,
    n_seeds: int = 20,
    n_outer_folds: int = 5,
    label: str = "label",
    output: str | Path | None = None,
) -> Comparison:
    """Gives every optimiser the same folds, shortlists, first generations and evaluations.

    Args:
        tables: CSV files, run folders or their `features/`, or `FeatureTable`s.
        optimisers: Names or references as for `IGWOSelector`, or a mapping from titles to those
            or to `Optimiser`s.
        selector: Holds every other setting of the filter and the search.
        classifier: Scores each subset on held-out rows. By default it is the fitness's own
            classifier, and KNN for a fitness that is a function.
        n_seeds: Searches for each optimiser and outer fold.
        n_outer_folds: Folds that keep each group on one side.
        label: The column of a CSV file that holds the class.
        output: A folder for `Comparison.write`.
    """
    selector = IGWOSelector() if selector is None else selector
    selector.check_settings()
    if isinstance(optimisers, str):
        optimisers = [optimisers]
    if not isinstance(optimisers, Mapping):
        if not all(isinstance(choice, str) for choice in optimisers):
            raise UserError("An Optimiser object needs a title: pass {'title': optimiser, ...}.")
        optimisers = {choice: choice for choice in optimisers}
    rivals = {name: find_optimiser(item, selector.transfer) for name, item in optimisers.items()}
    sources = [tables] if isinstance(tables, Source) else tables
    if not (sources and rivals) or min(n_seeds, n_outer_folds) < 2:
        raise UserError("A comparison needs a table, an optimiser, two seeds and two outer folds.")
    loaded = _load(sources, label)
    if output is not None:  # Fails now, rather than after the searches.
        Path(output).expanduser().mkdir(parents=True, exist_ok=True)

    seed = selector.draw_seed()
    judge = seeded(_own_classifier(selector.fitness) if classifier is None else classifier, seed)
    comparison = Comparison(
        trials={
            name: _run_table(table, rivals, selector, judge, seed, n_seeds, n_outer_folds)
            for name, table in loaded.items()
        },
        evaluations=selector.n_wolves * np.arange(1, selector.n_iter + 2),
        settings={
            **selector.get_params(deep=False),
            "optimiser": {name: describe_code(item) or item for name, item in optimisers.items()},
            "fitness": describe_code(selector.fitness) or selector.fitness,
            "classifier": repr(judge),
            "n_seeds": n_seeds,
            "n_outer_folds": n_outer_folds,
        },
    )
    if output is not None:
        comparison.write(output)
    return comparison


def _load(sources: Sequence[Source], label: str) -> dict[str, FeatureTable]:
    tables: dict[str, FeatureTable] = {}
    for place, source in enumerate(sources, start=1):
        table = source if isinstance(source, FeatureTable) else read_features(source, label)
        name = f"{table.name} ({place})" if table.name in tables else table.name
        try:
            features, labels = check_X_y(table.features, table.labels)
            check_consistent_length(labels, table.groups)
        except ValueError as error:
            raise UserError(f"Cannot use the table {name}: {error}") from None
        groups = None if table.groups is None else np.asarray(table.groups)
        tables[name] = FeatureTable(name=name, features=features, labels=labels, groups=groups)
    return tables


def _own_classifier(fitness: Any) -> BaseEstimator:
    if (classifier := find_classifier(fitness)) is not None:
        return classifier
    return GaussianNB() if fitness == "nb" else KNeighborsClassifier(N_NEIGHBOURS)


def _run_table(
    table: FeatureTable,
    rivals: dict[str, Optimiser],
    selector: IGWOSelector,
    judge: BaseEstimator,
    seed: int,
    n_seeds: int,
    n_outer_folds: int,
) -> dict[str, Trials]:
    score = balanced_accuracy_score if selector.balance else accuracy_score
    folds = grouped_folds(table.labels, table.groups, n_outer_folds, seed)
    # Each fold has seeds of its own. Shared draws would make any optimiser look stable.
    seeds = np.random.default_rng(seed).integers(2**31, size=(n_seeds, folds.max() + 1))
    outcomes: dict[str, list[tuple[Any, Any, Any]]] = {name: [] for name in rivals}
    for fold in progress(range(folds.max() + 1), table.name, unit="fold"):
        train, test = folds != fold, folds == fold
        features, labels = table.features[train], table.labels[train]
        groups = None if table.groups is None else table.groups[train]
        shortlists = selector.shortlist(features, labels, groups, seed)
        scaled = StandardScaler().fit(features).transform(table.features)
        for name, optimiser in rivals.items():
            supports, results = selector.run(
                optimiser, shortlists, scaled.shape[1], seeds[:, fold].tolist()
            )
            accuracies = []
            for support in supports:
                chosen = scaled[:, support]
                model = clone(judge).fit(chosen[train], labels)
                accuracies.append(score(table.labels[test], model.predict(chosen[test])))
            best_costs = np.mean([result.best_costs for result in results.values()], axis=0)
            outcomes[name].append((supports, best_costs, accuracies))

    def collect(by_fold: list[tuple[Any, Any, Any]]) -> Trials:
        supports, costs, accuracies = (np.stack(part, 1) for part in zip(*by_fold, strict=True))
        return Trials(supports=supports, best_costs=costs, accuracies=accuracies)

    return {name: collect(by_fold) for name, by_fold in outcomes.items()}
