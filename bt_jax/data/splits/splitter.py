"""Draws each kind of split, and says in notes what it did."""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Bool, Int

from bt_jax.core.dealing import deal
from bt_jax.core.errors import UserError
from bt_jax.core.types import Dataset
from bt_jax.data.splits.partition import NO_ROWS, Partition, Rows, given_partition


@dataclass
class Splitter:
    dataset: Dataset
    group: Int[np.ndarray, " row"]
    test_fraction: float
    validation_fraction: float
    rng: np.random.Generator
    notes: list[str] = field(default_factory=list)

    def grouped(self) -> Partition:
        given = given_partition(self.dataset)
        if not len(given.test):
            reason = "The data has no test set of its own"
        else:
            rest = given.seen
            clean = self._unrelated(rest, given.test)
            if untrained := self.missing_classes(rest):
                reason = f"The data's own split has no training image of {untrained}"
            elif halved := self._halved_classes(rest, clean):
                reason = (
                    "The data's own test set was not kept: dropping its relatives from training "
                    f"would cost over half of {halved}"
                )
            elif self._unfit_classes(kept := self._around_test(given, clean)):
                self.notes.clear()
                reason = "The data's own test set leaves too few groups to train and validate on"
            else:
                self.notes.insert(
                    0,
                    f"The data's own test set of {len(given.test):,} images was kept. Images that "
                    f"share a group with it, dropped from training: {len(rest) - len(clean):,}.",
                )
                return kept
        self.notes.append(f"{reason}. So all images were pooled and split by group, stratified.")
        return self._checked(self._pooled(), needs_test=True)

    def published(self) -> Partition:
        given = given_partition(self.dataset)
        if not len(given.train) or len(given.train) == len(self.group):
            self.notes.append(
                "The data has no split of its own, so images were split at random, stratified, "
                "with no regard to copies or patients."
            )
            partition = self._pooled()
        elif len(given.test) and len(given.validation):
            self.notes.append("The data's own split was used as it is.")
            partition = given
        else:
            name = "test" if len(given.test) else "validation"
            self.notes.append(
                f"The data's own {name} set is the test set, as it is. Validation images were "
                "drawn at random from the training set."
            )
            partition = self._with_validation(given.train, np.union1d(given.test, given.validation))
        if untrained := self.missing_classes(partition.train):
            raise UserError(
                f"The data's own split has no training image of {untrained}. Add some, or pool "
                "the images with --config.data.split=grouped."
            )
        if not (len(partition.validation) and len(partition.test)):
            raise UserError(
                f"{len(self.group)} images are too few to train, validate and test on. "
                "Give each class at least three."
            )
        return partition

    def folds(self, n_folds: int, n_repeats: int) -> tuple[Partition, list[list[Partition]]]:
        everything, given = np.arange(len(self.group)), self.dataset.folds
        final = self._checked(self._with_validation(everything, NO_ROWS), needs_test=False)
        if given is not None and len(np.unique(given)) < 2:
            raise UserError(
                "The manifest's fold column has one value, and cross-validation needs two. "
                "Correct the column, or remove it to have folds drawn."
            )
        if given is None and n_folds > (n_groups := len(np.unique(self.group))):
            raise UserError(
                f"There are too few groups for {n_folds} folds: copies, patients and look-alikes "
                f"join the images into {n_groups}. Ask for fewer folds, or add other patients."
            )
        repeats = []
        for _ in range(n_repeats):
            if given is None:
                tests = self._deal_folds(n_folds)
            else:
                tests = [np.flatnonzero(given == fold) for fold in np.unique(given)]
            repeats.append([self._fold(test) for test in tests])
        if given is None:
            self.notes.append(
                f"Images were dealt by group into {len(repeats[0])} stratified folds."
            )
        else:
            n_dropped = sum(len(everything) - sum(map(len, vars(p).values())) for p in repeats[0])
            self.notes.append(
                f"The manifest's own {len(repeats[0])} folds were used. Images dropped from "
                f"training for sharing a group with the test fold, over all folds: {n_dropped:,}."
            )
        if n_repeats > 1:
            redrawn = "folds" if given is None else "validation images"
            self.notes.append(f"Cross-validation ran {n_repeats} times, each with new {redrawn}.")
        self.notes.append("The saved model is fitted with no test fold held out.")
        return final, repeats

    def missing_classes(self, rows: Rows) -> str:
        return self._name(self._class_sizes(rows) == 0)

    def _deal_folds(self, n_folds: int) -> list[Rows]:
        """If every class has fewer groups than folds, those left empty take a spare group each."""
        dealt = self._deal(np.arange(len(self.group)), [1 / n_folds] * n_folds)
        tests = [test for test in dealt if len(test)]
        while len(tests) < n_folds:
            fullest = int(np.argmax([len(np.unique(self.group[test])) for test in tests]))
            rows = tests[fullest]
            is_moved = self.group[rows] == self.group[rows[0]]
            tests[fullest] = rows[~is_moved]
            tests.append(rows[is_moved])
        return tests

    def _fold(self, test: Rows) -> Partition:
        rest = self._unrelated(np.arange(len(self.group)), test)
        return self._checked(self._with_validation(rest, test), needs_test=True)

    def _around_test(self, given: Partition, clean: Rows) -> Partition:
        """Divides the rows that are unrelated to the data's own test set."""
        if len(given.validation):
            validation = np.intersect1d(given.validation, clean)
            train = self._unrelated(np.intersect1d(given.train, clean), validation)
            own = Partition(train, validation, given.test)
            if not (
                self._unfit_classes(own)
                or self._halved_classes(given.train, train)
                or self._halved_classes(given.validation, validation)
            ):
                self.notes.append(
                    "The data's own validation set was kept too. Further images dropped from "
                    f"training as its relatives: {len(clean) - len(train) - len(validation):,}."
                )
                return own
            self.notes.append(
                "The data's own validation set lacks a class, or has too many relatives on other "
                "sides. So it was pooled with the training set, and drawn again by group."
            )
        return self._with_validation(clean, given.test)

    def _pooled(self) -> Partition:
        rest = 1 - self.test_fraction
        validation = rest * self.validation_fraction
        shares = [rest - validation, validation, self.test_fraction]
        return Partition(*self._deal(np.arange(len(self.group)), shares))

    def _with_validation(self, rows: Rows, test: Rows) -> Partition:
        shares = [1 - self.validation_fraction, self.validation_fraction]
        train, validation = self._deal(rows, shares) if len(rows) else (rows, rows)
        return Partition(train, validation, test)

    def _deal(self, rows: Rows, shares: list[float]) -> list[Rows]:
        sides = deal(self.dataset.labels[rows], self.group[rows], shares, self.rng)
        return [rows[sides == side] for side in range(len(shares))]

    def _checked(self, partition: Partition, *, needs_test: bool) -> Partition:
        if not self._unfit_classes(partition) and (len(partition.test) or not needs_test):
            return partition
        n_groups = ", ".join(
            f"{name!r} has {len(np.unique(self.group[self.dataset.labels == label]))}"
            for label, name in enumerate(self.dataset.classes)
        )
        raise UserError(
            "There are too few groups to split without leakage. Copies, a patient's slices and "
            "look-alikes form one group, and each class needs groups of its own for training, "
            f"validation and test: {n_groups}. Add images of other patients, and check any "
            "patient and fold columns. The audit command shows what is joined."
        )

    def _unrelated(self, rows: Rows, others: Rows) -> Rows:
        return rows[~np.isin(self.group[rows], self.group[others])]

    def _unfit_classes(self, partition: Partition) -> str:
        return self.missing_classes(partition.train) or self.missing_classes(partition.validation)

    def _halved_classes(self, before: Rows, after: Rows) -> str:
        return self._name(2 * self._class_sizes(after) < self._class_sizes(before))

    def _class_sizes(self, rows: Rows) -> np.ndarray:
        return np.bincount(self.dataset.labels[rows], minlength=len(self.dataset.classes))

    def _name(self, chosen: Bool[np.ndarray, " label"]) -> str:
        return ", ".join(repr(self.dataset.classes[label]) for label in np.flatnonzero(chosen))
