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
    # Nothing is chosen on validation rows here: they only calibrate, and set the prediction sets.
    # With fewer than about 700 patients, raise this to get those sets.
    config.data.validation_fraction = 0.03
    config.cnn.update(network="residual", conv_dropout=0.0, dense_dropout=0.0)
    config.train.update(epochs=38, batch_size=64, optimiser="muon", learning_rate=4e-3)
    config.train.update(weight_decay=0.45, feed="device")
    config.augment.update(rotation=12.0, shift=0.08, zoom=0.28, contrast=0.5, graded=True)
    return config
