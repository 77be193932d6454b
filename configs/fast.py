"""Accuracy for each second: a small residual CNN, from scratch, read by its own output layer.

    python -m bt_jax.main --config=configs/fast.py [--config.data.path=PATH]

It needs neither pretrained weights nor TensorFlow. See docs/results.md.
"""

from ml_collections import ConfigDict

from bt_jax.pipeline.defaults import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.extractors = "cnn"
    config.classifier.members = "softmax"
    config.data.validation_fraction = 0.1
    config.cnn.update(network="residual", conv_dropout=0.0, dense_dropout=0.0)
    config.train.update(epochs=36, batch_size=64, optimiser="muon", learning_rate=4e-3)
    config.train.feed = "device"
    config.augment.update(rotation=20.0, shift=0.1, zoom=0.35, contrast=0.6, graded=True)
    return config
