"""A fitted vote on disk: JSON, NumPy arrays and the boosters' own formats.

None of it is code, and none is a scikit-learn object, which another version might not load.
"""

import json
from pathlib import Path

import numpy as np

from bt_jax.classifiers.catalogue import CLASSIFIERS
from bt_jax.classifiers.vote import Member, WeightedVote


def save_vote(vote: WeightedVote, folder: Path) -> None:
    """For a vote of classifiers from the catalogue, on classes numbered from 0."""
    kinds = {kind: name for name, kind in CLASSIFIERS.items()}
    members = []
    for i, (member, weight) in enumerate(zip(vote.members_, vote.weights_, strict=True)):
        (folder / str(i)).mkdir(parents=True)
        member.estimator.save(folder / str(i))
        members.append(
            {
                "name": member.name,
                "kind": kinds[type(member.estimator)],
                "settings": member.estimator.get_params(),
                "weight": weight,
                "columns": member.columns,
            }
        )
    shape = {"n_classes": len(vote.classes_), "n_features": vote.n_features_in_}
    (folder / "vote.json").write_text(json.dumps({**shape, "members": members}))


def load_vote(folder: Path) -> WeightedVote:
    saved = json.loads((folder / "vote.json").read_text())
    members = [
        Member(
            one["name"],
            CLASSIFIERS[one["kind"]](**one["settings"]).restore(folder / str(i)),
            columns=one["columns"],
        )
        for i, one in enumerate(saved["members"])
    ]
    weights = np.array([one["weight"] for one in saved["members"]])
    return WeightedVote.of_fitted(members, weights, saved["n_classes"], saved["n_features"])
