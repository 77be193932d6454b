"""Records what timm and transformers compute, so that the tests need neither, nor PyTorch.

    python -m tests.backbones.make_reference

It also prints how far bt_jax is from them. Networks that are not in `DOWNLOADED` are compared on
random weights, which timm saves as it saves its trained ones.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

from bt_jax.core.store import Store, cache_folder
from bt_jax.nets.backbones.catalogue import ARCHITECTURES, DINOV2
from bt_jax.nets.backbones.loading import load_backbone
from bt_jax.nets.backbones.reader import Reader

REFERENCE = Path(__file__).with_name("reference.json")
DOWNLOADED = [DINOV2, "densenet121", "efficientnet_b0", "inception_v3", "mobilenet_v2", "resnet50"]
SIZE = 140  # Ten of DINOv2's patches, and the CNNs meet both even and odd sides.


def picture():
    y, x = np.indices((SIZE, SIZE))
    return ((x * y + 3 * x) % 97 + 150 * (np.hypot(x - 30, y - 50) < 20)).astype(np.uint8)


def summary(features):
    """Sixteen sums with mixed signs, to which every feature contributes."""
    return np.cos(np.outer(np.arange(1, 17), np.arange(len(features)))) @ features


def _by_pytorch(name, folder):
    import timm
    import torch
    import transformers

    def scaled(mean, std):
        return (
            torch.tensor((picture()[..., None] / 255 - mean) / std).permute(2, 0, 1)[None].float()
        )

    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    architecture = ARCHITECTURES[name]
    if name == DINOV2:
        model = transformers.Dinov2Model.from_pretrained(architecture.weights, use_kernels=False)
        x = scaled(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
        tokens = model(x).last_hidden_state[0]
        return torch.cat([tokens[1:].mean(0), tokens[0]]).numpy()
    if name in DOWNLOADED:
        model = timm.create_model(f"hf-hub:{architecture.weights}", pretrained=True)
    else:
        model = timm.create_model(architecture.weights.removeprefix("timm/"))
        for part in model.modules():  # Fresh norms are all alike, and would hide a mix-up.
            if isinstance(part, torch.nn.BatchNorm2d):
                part.weight.uniform_(0.5, 1.5)
                part.bias.uniform_(-0.5, 0.5)
                part.momentum = 1
        # Fitted to other pictures, so deep a random network would amplify rounding errors.
        x = scaled(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
        model.train().forward_features(torch.cat([x, x.mT, -x]))
        timm.models._hub.save_for_hf(model, folder, safe_serialization=True)
    x = scaled(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    return model.eval().forward_features(x).mean((2, 3))[0].numpy()


def main():
    recorded = {}
    for name in ARCHITECTURES:
        with tempfile.TemporaryDirectory() as folder:
            expected = _by_pytorch(name, folder)
            weights = None if name in DOWNLOADED else folder
            for products in ("float32", "bfloat16"):
                backbone = load_backbone(name, SIZE, weights, Store(cache_folder()), 0, products)
                errors = np.abs(Reader(backbone).features(picture()[None])[0] - expected)
                print(f"{name}, {products}: {errors.max() / np.abs(expected).max():.1e}")
        if name in DOWNLOADED:
            recorded[name] = [float(f"{value:.6g}") for value in summary(expected)]
    REFERENCE.write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    main()
