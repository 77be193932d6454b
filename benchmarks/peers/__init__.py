"""Our networks in other frameworks, each at its best settings."""

import importlib
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from benchmarks.timing import Timing, measure, skipped

# Each framework's module for paper A's network, and the package that it needs.
FRAMEWORKS = {"Keras": ("keras_cnn", "tensorflow"), "PyTorch": ("torch_cnn", "torch")}


def time_peer(
    work: str,
    framework: str,
    task: str,
    data: tuple[Any, ...],
    compiled: tuple[bool, ...],
    module: str = "",
    precisions: tuple[str, ...] = ("f32", "bf16"),
) -> Iterator[Timing]:
    """Times `task` in each precision, in a process of its own, where no other has threads."""
    usual, package = FRAMEWORKS[framework]
    module = module or usual
    if missing := skipped(work, framework, package):
        yield missing
        return
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        for precision in precisions:
            for is_compiled in compiled:
                by = f"{framework}, {precision}{', compiled' * is_compiled}"
                arguments = (*data, precision, is_compiled)
                yield process.submit(_time, work, by, module, task, arguments).result()


def _time(work: str, by: str, module: str, task: str, arguments: tuple[Any, ...]) -> Timing:
    call = getattr(importlib.import_module(f"{__name__}.{module}"), task)(*arguments)
    return measure(work, by, call, items=len(arguments[0]))
