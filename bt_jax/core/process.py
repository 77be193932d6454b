"""Settings for a whole process, which a command or a sweep's worker makes before JAX loads."""

import atexit
import ctypes
import functools
import gc
import hashlib
import importlib.util
import logging
import os
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_CPU_INFO = Path("/proc/cpuinfo")
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_FROZEN_BY_PYTHON = 1000  # At most. Any more were frozen by the caller, and must stay so.
# glibc would give each freed array back to the system, which clears it again for the next one.
# These are its M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD, in bytes.
_MALLOC_SETTINGS = {-1: 128 << 20, -2: 64 << 20, -3: 32 << 20}
# Each of its heaps keeps that much, and threads would spread over eight heaps for each core.
_M_ARENA_MAX = -8


def prepare_process() -> None:
    """Keeps compiled code between runs, and libraries quiet. It must precede JAX's import."""
    # Idle BLAS threads would otherwise spin, and hold up XGBoost's. NumPy reads this as it loads.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")
    from bt_jax.core.store import cache_folder

    compiled = cache_folder() / "compiled" / _instruction_set()
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(compiled))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # XLA reads this too.
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Or Python would search every object for cycles on its way out.
    if platform.libc_ver()[0] == "glibc":
        heaps = {_M_ARENA_MAX: len(os.sched_getaffinity(0))}
        for setting, size in (_MALLOC_SETTINGS | heaps).items():
            ctypes.CDLL(None).mallopt(setting, size)


def is_cpu_only() -> bool:
    """Whether JAX can use no accelerator, which is known without importing it."""
    return os.environ.get("JAX_PLATFORMS") == "cpu" or not _has_accelerator_plugin()


@functools.cache
def _has_accelerator_plugin() -> bool:
    return any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))


@contextmanager
def importing() -> Iterator[None]:
    """Imports make a million objects that never die. They are not searched for cycles."""
    if not gc.isenabled():
        yield
        return
    n_modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > n_modules and gc.get_freeze_count() < _FROZEN_BY_PYTHON:
            gc.freeze()
            gc.unfreeze()  # They are now in the oldest generation.
        gc.enable()


def import_sklearn_alone() -> None:
    """scikit-learn would import pandas too, in 0.15 s, though commands give it only arrays."""
    is_hidden = sys.modules.setdefault("pandas", None) is None  # type: ignore[arg-type]
    try:
        importlib.import_module("sklearn")
    finally:
        if is_hidden:
            del sys.modules["pandas"]


def with_stack_room[Result](work: Callable[..., Result], *arguments: Any) -> Result:
    """`work(*arguments)`, in a frame so large that its block of memory holds all deeper frames.

    CPython maps and unmaps a block whenever a call crosses the end of the last one. Imports and
    tracing run deep enough to do that tens of thousands of times.
    """
    return work(*arguments)


with_stack_room.__code__ = with_stack_room.__code__.replace(co_stacksize=1 << 16)


@functools.cache
def has_bfloat16() -> bool:
    """Whether the processor is known to have instructions that multiply in it."""
    return "bf16" in _cpu_features()


def _instruction_set() -> str:
    """Machines may share the cache, and code compiled for one CPU can crash another."""
    return f"{platform.machine()}-{hashlib.sha256(_cpu_features().encode()).hexdigest()[:12]}"


def _cpu_features() -> str:
    lines = _CPU_INFO.read_text().splitlines() if _CPU_INFO.exists() else [platform.node()]
    return next((line for line in lines if line.startswith(("flags", "Features"))), lines[0])
