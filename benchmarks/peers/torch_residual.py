"""The fast recipe in PyTorch: channels last, fused AdamW, and Muon in the run's precision."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from benchmarks.peers.torch_cnn import DEVICE, as_cuda_graph, autocast, compile_model

_RATE, _DECAY = 4e-3, 0.45


class _Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x).add_(x).relu_()


class _Pool(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return 0.3 * functional.max_pool2d(x, x.shape[2:]).flatten(1)


def build() -> nn.Sequential:
    def layer(inputs: int, outputs: int, side: int, stride: int = 1) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, side, stride, (side - stride) // 2, bias=False)
        return [convolution, nn.BatchNorm2d(outputs)]

    relu = nn.ReLU(inplace=True)
    stack = [*layer(1, 32, 8, 4), relu]
    stack += [*layer(32, 64, 2, 2), relu, _Residual(*layer(64, 64, 3))]
    stack += [
        *layer(64, 128, 2, 2),
        relu,
        _Residual(*layer(128, 128, 3), relu, *layer(128, 128, 3)),
    ]
    model: Any = nn.Sequential(*stack, *layer(128, 256, 1), relu, _Pool(), nn.Linear(256, 4))
    return model.to(DEVICE, memory_format=torch.channels_last)


def augment(pixels: torch.Tensor, matrices: torch.Tensor, powers: torch.Tensor) -> torch.Tensor:
    """Warps, changes contrast and standardises. The matrices are in pixels, as ours are."""
    n, size = pixels.shape[:2]
    steps = torch.arange(size, device=pixels.device)
    x, y, offset = (matrices * (2 / (size - 1))).permute(2, 0, 1)[:, :, :, None, None]
    grid = ((offset - 1 + x * steps) + y * steps[:, None]).permute(0, 2, 3, 1)
    images = functional.grid_sample(pixels[:, None] / 255, grid, "bilinear", "border", True)
    images = images.add_(1e-12).log_().mul_(powers[:, None, None, None]).exp_()
    return (
        functional.layer_norm(images, (size, size), eps=1e-4).view(n, size, size, 1).movedim(3, 1)
    )


@torch.no_grad()
def muon(kernels: list[Any], momenta: list[torch.Tensor], dtype: Any) -> None:
    for kernel, momentum in zip(kernels, momenta, strict=True):
        torch.add(kernel.grad, momentum, alpha=0.9, out=momentum)
        step = kernel.grad.add_(momentum, alpha=0.9).movedim(1, 3).flatten(1).to(dtype)
        is_tall = len(step) > step.shape[1]
        x = (step.T if is_tall else step) / (step.norm() + 1e-7)
        for _ in range(3):
            gram = x @ x.T
            x = torch.addmm(
                x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
            )
        weights = kernel.movedim(1, 3).mul_(1 - _RATE * _DECAY)
        weights.sub_((x.T if is_tall else x).reshape(weights.shape), alpha=15 * _RATE)


def epoch(
    images: np.ndarray,
    labels: np.ndarray,
    matrices: np.ndarray,
    powers: np.ndarray,
    batch_size: int,
    precision: str,
    compiled: bool,
) -> Callable[[], Any]:
    network = build()
    model = compile_model(network) if compiled else network
    kernels = [one for one in network.parameters() if one.ndim == 4]
    momenta = [torch.zeros_like(kernel) for kernel in kernels]
    others = [one for one in network.parameters() if one.ndim < 4]
    adamw = torch.optim.AdamW(others, _RATE, fused=True, capturable=DEVICE == "cuda")
    arrays = (images, matrices, powers, labels)
    batches = list(
        zip(*(torch.tensor(a).to(DEVICE).split(batch_size) for a in arrays), strict=True)
    )

    def step(*batch: torch.Tensor) -> torch.Tensor:
        network.zero_grad()
        x = augment(*batch[:3])
        with autocast(precision):
            loss = functional.cross_entropy(model(x), batch[3], label_smoothing=0.1)
        loss.backward()
        adamw.step()
        muon(kernels, momenta, torch.bfloat16 if precision == "bf16" else torch.float32)
        return loss.detach()

    run = as_cuda_graph(step, *batches[0]) if DEVICE == "cuda" else step
    return lambda: [run(*batch) for batch in batches][-1].item()
