"""A fitted vote on disk, in formats that hold no code."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from bt_jax.classifiers.boosted import BoostedTrees
from bt_jax.classifiers.catboost import CatBoost
from bt_jax.classifiers.vote import Member, WeightedVote

_OWN_FORMATS: dict[str, Any] = {"ubj": BoostedTrees, "cbm": CatBoost}
# Beyond the scikit-learn and NumPy types that skops trusts. Saved models hold these names.
_TRUSTED = [
    "bt_jax.classifiers.ann.Ann",
    "bt_jax.classifiers.softmax.Softmax",
    "bt_jax.classifiers.svm.Svm",
    "sklearn.tree._tree.Tree",
]


def save_vote(vote: WeightedVote, folder: Path) -> None:
    """For a vote whose classes are the numbers from 0."""
    import skops.io

    folder.mkdir()
    members = []
    for i, (member, weight) in enumerate(zip(vote.members_, vote.weights_, strict=True)):
        own = (name for name, kind in _OWN_FORMATS.items() if isinstance(member.estimator, kind))
        form = next(own, "skops")
        if form == "skops":
            skops.io.dump(member.estimator, folder / f"{i}.{form}")
        else:
            member.estimator.save(folder / f"{i}.{form}")
        columns = None if member.columns is None else list(map(int, member.columns))
        members.append({"name": member.name, "format": form, "weight": weight, "columns": columns})
    shape = {"n_classes": len(vote.classes_), "n_features": vote.n_features_in_}
    (folder / "vote.json").write_text(json.dumps({**shape, "members": members}))


def load_vote(folder: Path) -> WeightedVote:
    saved = json.loads((folder / "vote.json").read_text())
    members = [
        Member(
            member["name"],
            _load_estimator(folder, i, member["format"], saved["n_classes"]),
            columns=member["columns"],
        )
        for i, member in enumerate(saved["members"])
    ]
    weights = np.array([member["weight"] for member in saved["members"]])
    return WeightedVote.of_fitted(members, weights, saved["n_classes"], saved["n_features"])


def _load_estimator(folder: Path, number: int, form: str, n_classes: int) -> Any:
    if form != "skops":
        return _OWN_FORMATS[form].load(folder / f"{number}.{form}", n_classes)
    import skops.io  # It imports all of scikit-learn, which a booster can do without.

    return skops.io.load(folder / f"{number}.skops", trusted=_TRUSTED)
