"""The selection stage: which of a table's columns the classifiers get."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from bt_jax.core.store import code_key, stage_key
from bt_jax.pipeline import parts
from bt_jax.pipeline.extractors import family_of, feature_columns
from bt_jax.pipeline.study import Study


def select(
    config: ConfigDict,
    study: Study,
    table: np.ndarray,
    names: list[str],
    rows: np.ndarray,
    keys: list[str],
) -> dict[str, Any]:
    rows = _sample(rows, study.dataset.labels, config.selection.most_rows, config.seed)
    candidates = np.array(feature_columns(names))
    selector = parts.selector(config, [names[i] for i in candidates])
    groups, user_code = study.groups.group[rows], selector.describe_user_code()

    def build(folder: Path) -> None:
        selector.fit(table[np.ix_(rows, candidates)], study.dataset.labels[rows], groups)
        columns = candidates[selector.get_support()].tolist()
        result = {"columns": columns, "history": selector.history_}
        (folder / "result.json").write_text(json.dumps(result))

    key = stage_key(
        [keys, study.fingerprint, rows, groups, dict(config.selection), config.seed],
        [user_code, code_key("core", "data", "selection")],
    )
    result = json.loads(
        (study.stored("Selection", "selections", key, build) / "result.json").read_text()
    )
    kept = [names[i] for i in result["columns"]]
    offered = [family_of(names[i]) for i in candidates]
    families = {
        family: {"kept": list(map(family_of, kept)).count(family), "of": offered.count(family)}
        for family in dict.fromkeys(offered)
    }
    return {**result, "features": kept, "families": families, "user_code": user_code}


def _sample(rows: np.ndarray, labels: np.ndarray, most: int, seed: int) -> np.ndarray:
    """About `most` of the rows, or all. Each class keeps its share, rounded up."""
    rng, share = np.random.default_rng(seed), most / len(rows)
    by_class = [rng.permutation(rows[labels[rows] == label]) for label in np.unique(labels[rows])]
    return np.sort(np.concatenate([own[: math.ceil(share * len(own))] for own in by_class]))
