"""Paper B's vote: members' probabilities, weighted by their accuracy (Eq. 21)."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from jaxtyping import Float
from sklearn.base import BaseEstimator

from bt_jax.classifiers.base import Classifier
from bt_jax.classifiers.tuning import Grid, Search, fit_on, map_fits, search_grid
from bt_jax.core import devices
from bt_jax.core.dealing import grouped_folds

_CELLS_FOR_ONE_CORE, _COLUMNS_FOR_ONE_CORE = 2**19, 1024  # Within both, more cores add little.


@dataclass(frozen=True)
class Member:
    name: str
    estimator: BaseEstimator
    grid: Grid = field(default_factory=dict)
    columns: list[int] | None = None  # The features that it reads, in order. None is all.

    def numbers(self, width: int) -> np.ndarray:
        """The numbers of its columns, in a table of `width`."""
        return np.arange(width) if self.columns is None else np.array(self.columns)

    def reads(self, X: np.ndarray) -> np.ndarray:
        if self.columns is None:
            return X
        first, last = self.columns[0], self.columns[-1]
        is_run = last - first + 1 == len(self.columns)  # Then a view will do, however wide.
        return X[:, first : last + 1] if is_run else X.take(self.columns, axis=1)


class WeightedVote(Classifier):
    """Tunes each member on its grid, then weighs it by its accuracy there. One member is fine.

    After `fit`, `members_` are the fitted members, `weights_` sum to 1, and `trials_` lists each
    member's grid, best first. `held_out_rows_` are the rows that scored the grids, and
    `held_out_answers_` the vote's probabilities for them, from members fitted without them.
    """

    def __init__(self, members: Sequence[Member], n_folds: int = 3, random_state: int = 0) -> None:
        self.members = members
        self.n_folds = n_folds
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, groups: np.ndarray | None = None, held_out: np.ndarray | None = None
    ) -> Self:
        """Scores by cross-validation over `groups`, and then fits on all rows.

        Given the mask `held_out`, it scores on those rows instead, and fits on the others. That
        is for features from a trained extractor, which make its own training rows look too easy.
        """
        X, labels = self._check_training(X, y)
        if held_out is None:
            folds = grouped_folds(labels, groups, self.n_folds, self.random_state)
            masks = [
                mask
                for mask in folds == np.unique(folds)[:, None]
                if len(np.unique(labels[~mask])) > 1
            ]
        else:
            masks = [held_out]
        if not masks:
            raise ValueError("Cannot cross-validate: every fold leaves 1 class to learn from.")

        widest = max(len(member.numbers(X.shape[1])) for member in self.members)
        is_small = widest <= min(_CELLS_FOR_ONE_CORE / len(X), _COLUMNS_FOR_ONE_CORE)

        def may_share_cores(member: Member) -> bool:
            fits_alone = getattr(member.estimator, "fits_alone", False)
            return is_small and not fits_alone and devices.platform() == "cpu"

        def search(member: Member) -> Search:
            rows, side_by_side = (member.reads(X), labels, groups, masks), may_share_cores(member)
            found = search_grid(member.estimator, member.grid, *rows, side_by_side=side_by_side)
            return found._replace(model=None) if held_out is None else found

        def fit_best(number: int) -> Any:
            member, best = self.members[number], self.trials_[number][0].settings
            rows = member.reads(X), labels, groups, np.ones(len(X), bool)
            return fit_on(member.estimator, best, *rows)

        self.trials_, answers, fitted = map(list, zip(*map(search, self.members), strict=True))
        if held_out is None:
            side_by_side = all(map(may_share_cores, self.members))
            fitted = list(map_fits(fit_best, range(len(self.members)), side_by_side))
        self.members_ = [
            Member(member.name, estimator, columns=member.columns)
            for member, estimator in zip(self.members, fitted, strict=True)
        ]
        accuracies = np.array([trials[0].accuracy for trials in self.trials_]) + 1e-12
        self.weights_ = accuracies / accuracies.sum()
        self.held_out_rows_ = np.concatenate([np.flatnonzero(mask) for mask in masks])
        self.held_out_answers_ = np.tensordot(self.weights_, answers, 1)
        return self

    @classmethod
    def of_fitted(
        cls, members: list[Member], weights: np.ndarray, n_classes: int, n_features: int
    ) -> Self:
        """A vote of members that are fitted already, on classes numbered from 0."""
        vote = cls(members)
        vote.members_, vote.weights_ = members, weights
        vote.classes_, vote.n_features_in_ = np.arange(n_classes), n_features
        return vote

    def narrowed(self, columns: np.ndarray) -> Self:
        """The same vote, for a table of these sorted columns alone."""
        members = [
            replace(
                one, columns=np.searchsorted(columns, one.numbers(self.n_features_in_)).tolist()
            )
            for one in self.members_
        ]
        return self.of_fitted(members, self.weights_, len(self.classes_), len(columns))

    def predict_proba(self, X: Any) -> Float[np.ndarray, "row class"]:
        return self.poll(X)[:, -1]

    def poll(self, X: Any) -> Float[np.ndarray, "row voter class"]:
        """Each member's probabilities, and last the vote's."""
        X = self._check_rows(X)
        answers = np.zeros((len(X), len(self.members_) + 1, len(self.classes_)))
        for i, member in enumerate(self.members_):
            answers[:, i] = member.estimator.predict_proba(member.reads(X))
            answers[:, -1] += self.weights_[i] * answers[:, i]
        return answers
