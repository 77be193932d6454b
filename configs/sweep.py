"""A small sweep over paper A's recipe and classifier. Copy it to make your own.

    python -m bt_jax.main sweep --config=configs/sweep.py --workdir=DIR [--config.data.path=PATH]

The images are small and the training short, so that it suits two cores. See docs/sweeps.md.
"""

from ml_collections import ConfigDict

from bt_jax.pipeline.config import load_config
from bt_jax.pipeline.sweep.settings import add_sweep


def get_config() -> ConfigDict:
    config = load_config("cnn_xgb", {})
    config.cnn.size = 64
    config.train.update(epochs=10, feed="device")
    config.grids.xgboost.update(n_estimators=(50, 100), learning_rate=(0.1,), max_depth=(3,))
    space = {
        "train.learning_rate": [3e-3, 1e-3, 3e-4, 1e-4],
        "classifier.members": ["xgboost", "svm"],  # Both read the features of one network.
    }
    add_sweep(config, space).sweep.update(seeds=(0, 1), stop_at=0.4)
    return config
