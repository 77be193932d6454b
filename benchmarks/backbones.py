"""Frozen backbones at paper A's size and the default, host to host, against timm on PyTorch.

The weights are random, which makes no difference to the time, so nothing is downloaded.
"""

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.timing import Timing, measure, skipped
from bt_jax.core import devices
from bt_jax.core.store import Store, cache_folder
from bt_jax.data.phantoms import draw_slices
from bt_jax.nets.backbones.catalogue import ARCHITECTURES, DINOV2
from bt_jax.nets.backbones.loading import RANDOM, load_backbone
from bt_jax.nets.backbones.reader import Reader

NAMES = (DINOV2, "mobilenet_v2", "efficientnet_b0", "densenet121", "resnet50", "inception_v3")


def run(quick: bool) -> Iterator[Timing]:
    for size, name in [(28, DINOV2)] if quick else itertools.product((128, 224), NAMES):
        n = 2048 if devices.platform() == "gpu" and not quick else max(32, 16 * devices.mesh().size)
        work = f"{name}, {n:,} images of {size} px"
        if name != DINOV2 and (missing := skipped(work, "bt_jax", "keras")):
            yield missing
            continue
        images, _ = draw_slices(n, size, 0)
        backbone = load_backbone(name, size, RANDOM, Store(cache_folder()), 0, "bfloat16")
        features = functools.partial(Reader(backbone).features, images)
        yield measure(work, "bt_jax, bf16", features, items=n)
        if missing := skipped(work, "PyTorch", "timm"):
            yield missing
            continue
        yield measure(work, "PyTorch, bf16", _by_timm(name, images, "bfloat16"), items=n)
        peer = _by_timm(name, images, "float32")
        yield measure(work, "PyTorch, f32", peer, items=n, repeats=1, note="timed once")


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
        "dtype": getattr(torch, precision),
        "memory_format": torch.channels_last,
    }
    model = model.eval().to(**layout)
    batches = torch.from_numpy(images)[:, None].split(batch_size)

    @torch.inference_mode()
    def features() -> object:
        return [model(x.to(device).expand(-1, 3, -1, -1).to(**layout) / 255).cpu() for x in batches]

    return features
