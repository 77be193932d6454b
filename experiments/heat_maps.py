"""Scores each kind of heat map on a run's validation rows. Its data needs lesion masks.

python -m experiments.heat_maps RUN_DIR
"""

import argparse
import json
from pathlib import Path

import numpy as np

import bt_jax
from bt_jax.core.spreadsheets import read_table
from bt_jax.evaluation.localisation import deletion_curve, pointing_game
from bt_jax.pipeline.attribution import MAP_METHODS
from bt_jax.pipeline.study import open_study

SHARES = (0.02, 0.05, 0.1, 0.2)


def score_maps(workdir: Path) -> dict[str, dict[str, float]]:
    model = bt_jax.load(workdir)
    (view,) = model.views
    data = json.loads((workdir / "config.json").read_text())["config"]["data"]
    options = {name: data[name] for name in ("series", "skip_unreadable", "n_phantoms")}
    study = open_study(data["path"], [view], **options)
    masks = study.masks(view)
    sides = np.array(read_table(workdir / "split.csv", required=("split",)).column("split"))
    rows = (sides == "validation") & masks.any((1, 2))
    if not rows.any():
        raise SystemExit(f"{workdir} has no validation row with a mask. Use data that has masks.")
    images, masks = study.decoded.pixels[view][rows], masks[rows]
    predicted = model.poll({view: images})[:, -1].argmax(1)

    def confidence(changed: np.ndarray) -> np.ndarray:
        return model.poll({view: changed})[np.arange(len(images)), -1, predicted]

    maps = {}
    for method in MAP_METHODS:
        shapes, blank = [images.shape[1:]] * len(images), study.decoded.blank[rows]
        explained = model.assess({view: images}, shapes, blank, method=method)
        maps[method] = np.array([one.heat for one in explained])
    # As smooth as a real map, and as likely to be central, but about another image.
    maps["another image's"] = np.random.default_rng(0).permutation(maps["classifier"])
    return {
        method: {
            "peak in the mask": float(pointing_game(heat, masks).mean()),
            "empty": float(1 - heat.any((1, 2)).mean()),
            "confidence before": float(confidence(images).mean()),
            "after deletion": float(deletion_curve(confidence, images, heat, SHARES).mean()),
        }
        for method, heat in maps.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m experiments.heat_maps", description=__doc__)
    parser.add_argument("workdir", type=Path, metavar="RUN_DIR")
    for name, scores in score_maps(parser.parse_args().workdir).items():
        print(f"{name:20}", *(f"{key} {value:.1%}" for key, value in scores.items()), sep="  ")
