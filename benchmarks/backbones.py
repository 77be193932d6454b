"""Frozen backbones at paper A's image size, from and to host memory, against timm on PyTorch.

The weights are random, which makes no difference to the time, so nothing is downloaded.
"""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.timing import Timing, measure, skipped
from bt_jax.core import devices
from bt_jax.core.store import Store, cache_folder
from bt_jax.data.phantoms import draw_slices
from bt_jax.nets.backbones.catalogue import ARCHITECTURES, DINOV2
from bt_jax.nets.backbones.loading import RANDOM, load_backbone
from bt_jax.nets.inference import Inference

NAMES = (DINOV2, "mobilenet_v2", "efficientnet_b0", "densenet121", "resnet50", "inception_v3")


def run(quick: bool) -> Iterator[Timing]:
    n = 2048 if devices.platform() == "gpu" and not quick else 64
    size = 28 if quick else 128
    images, _ = draw_slices(n, size, 0)
    for name in NAMES[:1] if quick else NAMES:
        work = f"{name}, {n:,} images"
        if name != DINOV2 and (missing := skipped(work, "bt_jax", "keras")):
            yield missing
            continue
        backbone = load_backbone(name, size, RANDOM, Store(cache_folder()), seed=0)
        features = functools.partial(Inference(backbone, ("features",)).outputs, images)
        yield measure(work, "bt_jax, f32", features, items=n)
        if missing := skipped(work, "PyTorch", "timm"):
            yield missing
            continue
        for precision in ("f32", "bf16"):
            yield measure(work, f"PyTorch, {precision}", _by_timm(name, images, precision), items=n)


def _by_timm(name: str, images: np.ndarray, precision: str) -> Callable[[], object]:
    import timm
    import torch

    if name == DINOV2:
        model = timm.create_model("vit_small_patch14_dinov2", img_size=images.shape[1])
    else:
        model = timm.create_model(ARCHITECTURES[name].timm, num_classes=0)
    device, batch_size = ("cuda", 256) if torch.cuda.is_available() else ("cpu", 16)
    layout = {
        "device": device,
        "dtype": {"f32": torch.float32, "bf16": torch.bfloat16}[precision],
        "memory_format": torch.channels_last,
    }
    model = model.eval().to(**layout)
    batches = torch.from_numpy(images)[:, None].split(batch_size)

    @torch.inference_mode()
    def features() -> object:
        return [model(x.to(device).expand(-1, 3, -1, -1).to(**layout) / 255).cpu() for x in batches]

    return features
