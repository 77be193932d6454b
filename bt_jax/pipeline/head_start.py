"""A second process that fills the stage store, while a command is still importing its libraries.

For the texture of a small folder, those imports take as long as all work on the images. They hold
the interpreter's lock, so a thread would gain nothing. Whatever this process leaves undone the
command does itself, and it is the command that reports any fault.
"""

import itertools
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ml_collections import ConfigDict
from threadpoolctl import threadpool_limits

from bt_jax.core.process import is_cpu_only
from bt_jax.data.readers.files import walk
from bt_jax.pipeline.extractors.texture import TextureExtractor
from bt_jax.pipeline.study import open_training_study, reserve_conformal_rows, split_study

# A larger job has work for every core. The config is not yet checked, so its size is bounded too.
_MOST_FILES, _MOST_BYTES, _LARGEST_FILE, _LARGEST_SIZE = 500, 32 << 20, 1 << 20, 128


@contextmanager
def head_start(config: ConfigDict) -> Iterator[Callable[[], object]]:
    """Yields a function that waits for the features. The other process ends with the block."""
    # A GPU rounds features in its own way, so there they must come from it, as later ones will.
    if not (_can_fork() and is_cpu_only() and is_small_texture_job(config)):
        yield lambda: None
        return
    listening, telling = os.pipe()
    if not (helper := os.fork()):
        try:
            _fill_store(config, announce=lambda: os.close(telling))
        finally:
            os._exit(0)
    os.close(telling)
    try:
        yield lambda: os.read(listening, 1)  # It returns when the other end closes.
    finally:
        os.close(listening)
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(helper, signal.SIGTERM)
            os.waitpid(helper, 0)


def is_small_texture_job(config: ConfigDict) -> bool:
    if config.extractors != "texture" or config.texture.size > _LARGEST_SIZE:
        return False
    try:
        if not config.data.path or not (folder := Path(config.data.path).expanduser()).is_dir():
            return False
        paths = itertools.islice(walk(str(folder)), _MOST_FILES + 1)
        sizes = [Path(path).stat().st_size for path in paths]
    except (OSError, RuntimeError):
        return False
    is_light = sum(sizes) <= _MOST_BYTES and max(sizes, default=0) <= _LARGEST_FILE
    return is_light and len(sizes) <= _MOST_FILES


def _can_fork() -> bool:
    """A fork is of use only before the slow imports, and safe only before there are threads.

    The pools of BLAS and the FFT do not count, because they stop for one.
    """
    is_early = threading.active_count() == 1 and not {"jax", "tensorflow"} & sys.modules.keys()
    return sys.platform == "linux" and is_early and len(os.sched_getaffinity(0)) > 1


def _fill_store(config: ConfigDict, announce: Callable[[], None]) -> None:
    # Only the command ends it, and it then clears away anything half written.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    logging.disable()
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"
    threadpool_limits(1)
    study = open_training_study(config)
    if len(study.dataset.rows) > _MOST_FILES:  # Some were volumes.
        return
    partition, _ = reserve_conformal_rows(config, study, split_study(study, config).final)
    study.features(TextureExtractor(**config.texture))
    announce()
    study.familiar_examples(partition.seen)
