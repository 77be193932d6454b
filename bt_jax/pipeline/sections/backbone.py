"""Pretrained backbones."""

from ml_collections.config_dict import ConfigDict, create


def add(config: ConfigDict) -> None:
    config.backbone = create(size=224)
