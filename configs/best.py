"""The flagship: finds the lesion, and names it from the lesion and its surroundings.

    python -m bt_jax.main --config=configs/best.py [--config.data.path=PATH]

It needs the `pretrained` extra. A manifest's `mask` column teaches the map where to point, and is
used in training only. See docs/lesion.md.
"""

from ml_collections import ConfigDict

from bt_jax.pipeline.defaults import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.extractors = "lesion"
    config.classifier.members = "softmax"
    config.data.validation_fraction = 0.1
    config.train.update(epochs=4, batch_size=16, learning_rate=3e-3, label_smoothing=0.05)
    config.train.feed = "device"
    config.augment.update(rotation=15.0, shift=0.03, zoom=0.1)
    return config
