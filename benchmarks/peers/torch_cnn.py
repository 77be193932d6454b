"""Paper A's network in PyTorch: channels last, fused Adam, and on a GPU one CUDA graph a step."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_VALIDATION_BATCH = 256 if DEVICE == "cuda" else 32
TRUNK = 12  # Layers.
torch.backends.cudnn.benchmark = True
torch.set_float32_matmul_precision("high")


def build(compiled: bool = False) -> Any:
    stack: list[nn.Module] = []
    for before, after in ((1, 32), (32, 64), (64, 128)):
        # ReLU after pooling gives the same values for a quarter of the work.
        stack += [nn.Conv2d(before, after, 3), nn.MaxPool2d(2), nn.ReLU(), nn.Dropout(0.3)]
    stack += [nn.Flatten()]
    for before, after in ((25088, 256), (256, 128)):
        stack += [nn.Linear(before, after), nn.ReLU(), nn.Dropout(0.5)]
    model: Any = nn.Sequential(*stack, nn.Linear(128, 4))
    model.to(DEVICE, memory_format=torch.channels_last)
    return compile_model(model) if compiled else model


def compile_model(model: nn.Module) -> Any:
    mode = "max-autotune-no-cudagraphs" if DEVICE == "cuda" else None
    return torch.compile(model, mode=mode, dynamic=False)


def epoch(
    images: np.ndarray, labels: np.ndarray, held_out: np.ndarray, precision: str, compiled: bool
) -> Callable[[], Any]:
    model = build(compiled)
    optimiser = torch.optim.Adam(model.parameters(), fused=True, capturable=DEVICE == "cuda")
    ready = list(zip(batches(images), torch.tensor(labels).to(DEVICE).split(32), strict=True))

    def step(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        optimiser.zero_grad()
        with autocast(precision):
            loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimiser.step()
        return loss.detach()

    run = as_cuda_graph(step, *ready[0]) if DEVICE == "cuda" else step
    validation = batches(held_out, _VALIDATION_BATCH)

    def whole_epoch() -> Any:
        model.train()
        losses = [run(x, y) for x, y in ready]
        return losses[-1].item(), _logits(model.eval(), validation, precision)

    return whole_epoch


def inference(images: np.ndarray, batch: int, precision: str, compiled: bool) -> Callable[[], Any]:
    model = build(compiled).eval()
    return lambda: _logits(model, batches(images, batch), precision)


def maps(images: np.ndarray, batch: int, precision: str, compiled: bool) -> Callable[[], Any]:
    """Grad-CAM with no library, and no gradient but that of the dense layers' input."""
    model = build().eval().requires_grad_(False)
    trunk, head = compile_model(model[:TRUNK]) if compiled else model[:TRUNK], model[TRUNK:]

    def of_batch(x: torch.Tensor) -> torch.Tensor:
        with autocast(precision):
            activations = trunk(x).requires_grad_()
            (gradients,) = torch.autograd.grad(head(activations).amax(1).sum(), activations)
        heat = (gradients.mean((2, 3), keepdim=True) * activations.detach()).sum(1, True).relu()
        heat = heat.float() / heat.amax((2, 3), keepdim=True)
        return nn.functional.interpolate(heat, images.shape[1:], mode="bilinear")

    return lambda: torch.cat([of_batch(x) for x in batches(images, batch)]).cpu().numpy()


def _logits(model: Any, inputs: tuple[torch.Tensor, ...], precision: str) -> np.ndarray:
    with torch.no_grad(), autocast(precision):
        return torch.cat([model(x) for x in inputs]).float().cpu().numpy()


def batches(images: np.ndarray, size: int = 32) -> tuple[torch.Tensor, ...]:
    return (torch.tensor(images).to(DEVICE)[..., None].permute(0, 3, 1, 2) / 255).split(size)


def autocast(precision: str) -> Any:
    return torch.autocast(
        DEVICE, torch.bfloat16, precision == "bf16", cache_enabled=DEVICE == "cpu"
    )


def as_cuda_graph(step: Callable[..., torch.Tensor], *example: torch.Tensor) -> Callable[..., Any]:
    inputs = [tensor.clone() for tensor in example]
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step(*inputs)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step(*inputs)

    def replay(*batch: torch.Tensor) -> torch.Tensor:
        for fixed, tensor in zip(inputs, batch, strict=True):
            fixed.copy_(tensor)
        graph.replay()
        return loss

    return replay
