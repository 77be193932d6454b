"""A pretrained network with a softmax head, explained by Grad-CAM.

    python -m bt_jax.main --config=configs/backbone.py [--config.data.path=PATH]

The plain config is DINOv2, frozen. `configs/backbone.py:resnet50` and the like are paper A's
baselines, at its image size. See docs/backbones.md.
"""

from ml_collections import ConfigDict

from bt_jax.core.errors import UserError
from bt_jax.nets.backbones.catalogue import ARCHITECTURES
from bt_jax.pipeline.defaults import base_config


def get_config(variant: str = "") -> ConfigDict:
    config = base_config()
    config.extractors = "backbone"
    config.classifier.members = "softmax"
    config.train.update(feed="device", learning_rate=3e-4, label_smoothing=0.0)
    if variant in ARCHITECTURES:
        config.backbone.update(name=variant, size=128)
    elif variant:
        raise UserError(
            f"backbone has no variant {variant!r}. Choose from {', '.join(ARCHITECTURES)}."
        )
    return config
