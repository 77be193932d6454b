"""Work on many files at once."""

import itertools
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence

# Half the time of a small image is spent under the interpreter's lock, so threads gain only on
# large files. Processes gain on all, but take as long to start as this many images take to read.
_ITEMS_FOR_PROCESSES = 1000
_MAX_PROCESSES = 12
_MAX_THREADS = 4
_MAX_BATCH = 64


def in_parallel[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """`map`, on all cores. Only a few batches of results are held at any time."""
    if len(items) < 4:
        return map(work, items)
    import joblib

    # loky starts fresh interpreters. A plain fork is unsafe once JAX or TensorFlow has threads.
    if len(items) >= _ITEMS_FOR_PROCESSES:
        workers = min(joblib.cpu_count(), _MAX_PROCESSES)
        options = {"backend": "loky", "initializer": _follow_parent, "initargs": (os.getpid(),)}
    else:
        workers = min(joblib.cpu_count(), _MAX_THREADS)
        options = {"backend": "threading"}
    step = min(_MAX_BATCH, len(items) // (8 * workers) + 1)
    batches = (items[start : start + step] for start in range(0, len(items), step))
    pool = joblib.Parallel(workers, return_as="generator", batch_size=1, **options)
    return itertools.chain.from_iterable(
        pool(joblib.delayed(_run_batch)(work, batch) for batch in batches)
    )


def _run_batch[Item, Result](work: Callable[[Item], Result], batch: Sequence[Item]) -> list[Result]:
    return list(map(work, batch))


def _follow_parent(parent: int) -> None:
    """Leaves Ctrl-C to the parent, and ends this worker if the parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
