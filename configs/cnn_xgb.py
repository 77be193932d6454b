"""Paper A: a CNN whose features feed XGBoost, explained by Grad-CAM.

    python -m bt_jax.main --config=configs/cnn_xgb.py [--config.data.path=PATH]

The plain config keeps the paper's network and method, with a recipe chosen on validation rows.
`configs/cnn_xgb.py:paper` has the values that the paper prints. See docs/results.md.
"""

from ml_collections import ConfigDict

from bt_jax.core.errors import UserError
from bt_jax.pipeline.defaults import base_config


def get_config(variant: str = "") -> ConfigDict:
    config = base_config()
    config.extractors = "cnn"
    config.classifier.members = "xgboost"
    if variant == "paper":
        config.cnn.update(tap="dense", conv_dropout=0.3, dense_dropout=0.5, standardise=False)
        config.train.update(epochs=50, batch_size=32, learning_rate=1e-3, schedule="constant")
        config.train.update(weight_decay=0.0, label_smoothing=0.0)
        config.augment.update(rotation=20.0, shift=0.2, shear=0.2, zoom=0.2, flip=True)
        config.grids.xgboost.update(n_estimators=(100,), learning_rate=(0.01,), max_depth=(3,))
    elif variant:
        raise UserError(f"cnn_xgb has no variant {variant!r}. Its only one is :paper.")
    else:
        config.data.validation_fraction = 0.1  # The network never learns from these rows.
        config.train.epochs = 35
        # A few features part the network's own training rows, and every tree would read those.
        config.grids.xgboost.update(max_depth=(3,), colsample_bytree=(0.03, 1.0))
    return config
