"""One module for each command, with a `run` that takes its flags."""

import logging
import os

from bt_jax.core.store import cache_folder


def prepare_process() -> None:
    """Keeps compiled code between runs, and libraries quiet. It must precede JAX's import."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_folder() / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # XLA reads this too.
    logging.getLogger("absl").setLevel(logging.CRITICAL)
