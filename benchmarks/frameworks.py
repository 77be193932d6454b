"""Times our networks in other frameworks, in each precision."""

import importlib
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from benchmarks.timing import Timing, measure, skipped
from bt_jax.core import devices
from bt_jax.core.process import has_bfloat16

# Each framework's module for paper A's network, and the package that it needs.
FRAMEWORKS = {"Keras": ("keras_cnn", "tensorflow"), "PyTorch": ("torch_cnn", "torch")}
_PEERS = FRAMEWORKS | {"pytorch-grad-cam": ("torch_grad_cam", "pytorch_grad_cam")}


def peer_precisions() -> tuple[str, ...]:
    """Those worth timing here. The last is usually the faster."""
    if devices.platform() == "gpu":
        return ("bf16",)  # Each takes minutes to compile.
    # Without instructions for bfloat16, the peers take about ten times as long in it.
    return ("f32", "bf16") if has_bfloat16() else ("f32",)


def time_peer(
    work: str,
    framework: str,
    task: str,
    data: tuple[Any, ...],
    compiled: tuple[bool, ...],
    module: str = "",
    precisions: tuple[str, ...] = (),
    remark: str = "",
    repeats: int = 3,
) -> Iterator[Timing]:
    """Times `task` in each precision, in a process of its own, where no other has threads."""
    usual, package = _PEERS[framework]
    module = module or usual
    if missing := skipped(work, framework, package):
        yield missing
        return
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        for precision in precisions or peer_precisions():
            for is_compiled in compiled:
                by = ", ".join(
                    filter(None, [framework, precision, "compiled" * is_compiled, remark])
                )
                arguments = (*data, precision, is_compiled)
                yield process.submit(_time, work, by, module, task, arguments, repeats).result()


def _time(
    work: str, by: str, module: str, task: str, arguments: tuple[Any, ...], repeats: int
) -> Timing:
    call = getattr(importlib.import_module(f"benchmarks.peers.{module}"), task)(*arguments)
    return measure(work, by, call, items=len(arguments[0]), repeats=repeats)
