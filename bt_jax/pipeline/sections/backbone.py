"""Pretrained backbones."""

from ml_collections.config_dict import ConfigDict, create, placeholder


def add(config: ConfigDict) -> None:
    config.backbone = create(
        name="dinov2",  # The others are in docs/backbones.md.
        weights=placeholder(str),  # A folder, a name on Hugging Face, or "random". None: the usual.
        size=224,
        tuned=0.0,  # The share of its blocks that are fine-tuned, from the end. 0 is frozen.
        learning_rate=3e-5,  # For fine-tuning. The head is trained first, at `train.learning_rate`.
    )
