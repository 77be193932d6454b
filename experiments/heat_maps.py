"""Scores each kind of heat map on a run's validation rows. The default was chosen by this.

python -m experiments.heat_maps RUN_DIR
"""

from pathlib import Path
from typing import Any

import numpy as np

import bt_jax
from bt_jax import runs
from bt_jax.core.errors import UserError
from bt_jax.core.spreadsheets import read_table
from bt_jax.data.chunks import in_chunks
from bt_jax.data.readers import read_slices
from bt_jax.main import Parser, exit_status, path_flag
from bt_jax.pipeline.attribution import BEST_METHOD, MAP_METHODS
from bt_jax.pipeline.explanation_scores import ExplanationScores
from bt_jax.pipeline.extractors import logit_columns
from bt_jax.pipeline.study import open_study


def score_maps(workdir: Path, deletion_images: int = 128) -> dict[str, dict[str, Any]]:
    """For each method, what a run's metrics.json has under "explanations"."""
    if (record := runs.read_record(workdir)) is None:
        raise UserError(f"{workdir} holds no run. Give the folder that has its config.json.")
    model, data = bt_jax.load(workdir), record["config"]["data"]
    if not model.has_map:
        raise UserError(f"The model in {workdir} makes no maps. Give the run of a network.")
    options = {name: data[name] for name in ("series", "skip_unreadable", "n_phantoms")}
    study = open_study(data["path"], [], **options)
    if study.fingerprint != record["data_fingerprint"]:  # Its split would be of other rows.
        raise UserError(f"The data of {workdir} has changed since the run. Train on it again.")
    dataset = study.dataset
    sides = np.array(read_table(workdir / "split.csv", required=("split",)).column("split"))
    rows = np.random.default_rng(0).permutation(np.flatnonzero(sides == "validation")).tolist()
    has_head = bool(logit_columns(model.names))
    methods = [name for name, kind in MAP_METHODS.items() if has_head or not kind.of_softmax]
    results = {}
    for method in [BEST_METHOD] if model.has_own_map else methods:
        scores = ExplanationScores(dataset, method)
        chunks = in_chunks(read_slices(dataset.rows[i] for i in rows))
        explained = (one for chunk in chunks for one in model.explain_slices(chunk, method))
        for row, one in zip(rows, explained, strict=True):
            scores.compare_with_mask(row, one.heat)
        scores.probe(model, rows[:deletion_images])
        results[method] = scores.summary()
    return results


def _show() -> None:
    parser = Parser(prog="python -m experiments.heat_maps", description=__doc__)
    parser.add_argument("workdir", type=path_flag, metavar="RUN_DIR")
    for method, tests in score_maps(parser.parse_args().workdir).items():
        figures = [item for test in tests.values() for item in test.items()]
        shown = (f"{name} {value:.3f}" for name, value in figures if isinstance(value, float))
        print(f"{method:10}", *shown, sep="  ")


if __name__ == "__main__":
    raise SystemExit(exit_status(_show))
