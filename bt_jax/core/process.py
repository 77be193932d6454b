"""Settings for a whole process, which a command or a sweep's worker makes before JAX loads."""

import atexit
import gc
import hashlib
import logging
import os
import platform
from pathlib import Path

_CPU_INFO = Path("/proc/cpuinfo")
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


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
    # Imports make a million objects that never die. Searching those for cycles, as they are made
    # and again at exit, would take a third of a short command's time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def _instruction_set() -> str:
    """Machines may share the cache, and code compiled for one CPU can crash another."""
    lines = _CPU_INFO.read_text().splitlines() if _CPU_INFO.exists() else [platform.node()]
    features = next((line for line in lines if line.startswith(("flags", "Features"))), lines[0])
    return f"{platform.machine()}-{hashlib.sha256(features.encode()).hexdigest()[:12]}"
