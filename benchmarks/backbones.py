"""Frozen backbones at paper A's size and the default, host to host, against timm on PyTorch.

The weights are random, which makes no difference to the time, so nothing is downloaded.
"""

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.frameworks import peer_precisions
from benchmarks.timing import Timing, fastest, measure, skipped
from bt_jax.core import devices
from bt_jax.core.store import Store, cache_folder
from bt_jax.data.phantoms import draw_slices
from bt_jax.nets.backbones.catalogue import ARCHITECTURES, DINOV2
from bt_jax.nets.backbones.loading import RANDOM, load_backbone
from bt_jax.nets.backbones.reader import Reader

NAMES = (DINOV2, "mobilenet_v2", "efficientnet_b0", "densenet121", "resnet50", "inception_v3")
# For each image size. On a CPU, which of these suits PyTorch depends on the network.
PEER_BATCHES = {128: (16, 32), 224: (4, 8, 16)}


def run(quick: bool) -> Iterator[Timing]:
    on_gpu = devices.platform() == "gpu"
    for size, name in [(28, DINOV2)] if quick else itertools.product(PEER_BATCHES, NAMES):
        n = 2048 if on_gpu and not quick else max(32, 16 * devices.mesh().size)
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
        batch_sizes = (256,) if on_gpu else PEER_BATCHES.get(size, (n,))
        for label in peer_precisions()[-1 if size == 224 else 0 :]:  # Both would take too long.
            peer = _by_timm(name, images, label)
            by_batch = [
                measure(
                    work,
                    f"PyTorch, {label}",
                    functools.partial(peer, one),
                    items=n,
                    note=f"batch {one}",
                )
                for one in batch_sizes
            ]
            yield fastest(by_batch)


def _by_timm(name: str, images: np.ndarray, precision: str) -> Callable[[int], object]:
    import timm
    import torch

    if name == DINOV2:
        model = timm.create_model("vit_small_patch14_dinov2", img_size=images.shape[1])
    else:
        model = timm.create_model(ARCHITECTURES[name].timm, num_classes=0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    dtype = {"f32": torch.float32, "bf16": torch.bfloat16}[precision]
    layout = {"device": device, "dtype": dtype, "memory_format": torch.channels_last}
    model = model.eval().to(**layout)

    @torch.inference_mode()
    def features(batch_size: int) -> object:
        batches = torch.from_numpy(images)[:, None].split(batch_size)
        return [model(x.to(device).expand(-1, 3, -1, -1).to(**layout) / 255).cpu() for x in batches]

    return features
