"""Settings for a whole process, which a command or a sweep's worker makes before JAX loads."""

import hashlib
import logging
import os
import platform
from pathlib import Path

from bt_jax.core.store import cache_folder

_CPU_INFO = Path("/proc/cpuinfo")


def prepare_process() -> None:
    """Keeps compiled code between runs, and libraries quiet. It must precede JAX's import."""
    compiled = cache_folder() / "compiled" / _instruction_set()
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(compiled))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # XLA reads this too.
    logging.getLogger("absl").setLevel(logging.CRITICAL)


def _instruction_set() -> str:
    """Machines may share the cache, and code compiled for one CPU can crash another."""
    lines = _CPU_INFO.read_text().splitlines() if _CPU_INFO.exists() else [platform.node()]
    features = next((line for line in lines if line.startswith(("flags", "Features"))), lines[0])
    return f"{platform.machine()}-{hashlib.sha256(features.encode()).hexdigest()[:12]}"
