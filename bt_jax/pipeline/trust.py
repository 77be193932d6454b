"""What comes after the vote: calibration, prediction sets, and doubt about unfamiliar images."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from bt_jax.evaluation.calibration import temper
from bt_jax.evaluation.conformal import groups_needed, prediction_sets
from bt_jax.evaluation.familiarity import Familiarity

DOUBTS = ("blank", "unfamiliar")  # The flags with which an image gets no diagnosis.
_TRACE = 0.1  # What a doubted image keeps of its probabilities. The rest is spread evenly.


class Verdicts(NamedTuple):
    probabilities: Float[np.ndarray, "row class"]
    sets: Bool[np.ndarray, "row class"]


@dataclass(frozen=True)
class Trust:
    temperature: float
    coverage: float
    threshold: float  # The calibrated probability that admits a class to a set.
    n_groups: int  # That chose the threshold.
    familiarity: Familiarity

    @property
    def notes(self) -> tuple[str, ...]:
        if self.n_groups:
            return ()
        return (
            f"Every prediction set holds every class. A coverage of {100 * self.coverage:g}% needs "
            f"{groups_needed(self.coverage)} validation groups that serve for nothing else and "
            "have no relative in training, and there are too few. Add patients, raise "
            "data.validation_fraction or trust.conformal_groups, or lower trust.coverage.",
        )

    def judge(
        self,
        votes: Float[np.ndarray, "row class"],
        doubts: Bool[np.ndarray, "row doubt"],
        merging: Bool[np.ndarray, "class merged"],
    ) -> Verdicts:
        """A doubted row's probabilities are nearly even, in the same order, and its set is full."""
        probabilities = temper(votes, self.temperature)
        sets = prediction_sets(probabilities, self.threshold)
        probabilities = probabilities @ merging
        sets = (sets @ merging) | prediction_sets(probabilities, 1)
        even, is_doubted = 1 / probabilities.shape[1], doubts.any(1)
        probabilities[is_doubted] = even + _TRACE * (probabilities[is_doubted] - even)
        return Verdicts(probabilities, sets | doubts.any(1, keepdims=True))

    def save(self, folder: Path) -> None:
        settings = asdict(self)
        folder.mkdir()
        np.savez(folder / "familiarity.npz", **settings.pop("familiarity"))
        (folder / "settings.json").write_text(json.dumps(settings))

    @classmethod
    def load(cls, folder: Path) -> Self:
        with np.load(folder / "familiarity.npz") as arrays:
            familiarity = Familiarity(**arrays)
        return cls(**json.loads((folder / "settings.json").read_text()), familiarity=familiarity)
