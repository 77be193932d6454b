"""pytorch-grad-cam on paper A's network, in batches."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from pytorch_grad_cam import GradCAM
from torch import nn

from benchmarks.peers.torch_cnn import TRUNK, autocast, batches, build


class _Part(nn.Module):
    """Some layers, in a precision. The library reads only float32."""

    def __init__(self, layers: nn.Module, precision: str) -> None:
        super().__init__()
        self.layers, self.precision = layers, precision

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        with autocast(self.precision):
            return self.layers(x).float().requires_grad_()


def maps(
    images: np.ndarray, batch: int, frozen: bool, precision: str, compiled: bool
) -> Callable[[], Any]:
    """With `frozen`, it takes no gradient of any weight, or through the convolutions."""
    model = build().requires_grad_(not frozen)
    trunk, head = _Part(model[:TRUNK], precision), _Part(model[TRUNK:], precision)
    cam = GradCAM(nn.Sequential(trunk, head), [trunk])
    return lambda: [cam(x, None) for x in batches(images, batch)]
