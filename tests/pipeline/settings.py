"""Both papers' configs, made small."""

import json

import numpy as np

from bt_jax.main import main

CNN = [
    "--config=configs/cnn_xgb.py",
    "--config.cnn.size=48",
    "--config.train.epochs=12",
    "--config.grids.xgboost.n_estimators=10,20",
    "--config.grids.xgboost.max_depth=3",
]
TEXTURE = [
    "--config=texture_igwo",
    "--config.texture.size=48",
    "--config.selection.n_iter=4",
    "--config.classifier.members=xgboost,knn,naive_bayes",
    "--config.grids.xgboost.n_estimators=10",
]


def train(config, data, workdir, *flags):
    assert main([*config, f"--config.data.path={data}", f"--workdir={workdir}", *flags]) == 0
    return workdir


def metrics_of(folder):
    return json.loads((folder / "metrics.json").read_text())


def probabilities(rows):
    return np.float64([[cell for name, cell in row.items() if name[:2] == "p_"] for row in rows])
