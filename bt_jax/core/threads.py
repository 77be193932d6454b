"""Pieces of NumPy, scikit-learn or XGBoost work, side by side on the cores."""

import functools
import sys
import threading
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import joblib
from threadpoolctl import ThreadpoolController

from bt_jax.core.process import with_stack_room


def map_on_cores[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], threads: int | None = None
) -> Generator[Result]:
    """`map`, with a thread for each core, for pieces too small for a library to share out.

    The libraries' own threads would fight these, and their number would change how products
    round, so each piece gets one.
    """
    libraries = _loaded_libraries(len(sys.modules))
    openmp = libraries.select(user_api="openmp")  # It has a limit for each thread.
    threads = min(threads or joblib.cpu_count(), len(items))
    with _PROCESS_SETTINGS.held(libraries):
        if threads <= 1:
            with openmp.limit(limits=1):
                yield from map(work, items)
            return
        with ThreadPoolExecutor(threads, initializer=lambda: openmp.limit(limits=1)) as pool:
            yield from pool.map(functools.partial(with_stack_room, work), items)


class _ProcessSettings:
    """BLAS's limit and the warning filters are the whole process's. The last caller restores them.

    scikit-learn swaps the filters in and out, which threads would leave swapped.
    """

    def __init__(self) -> None:
        self._lock, self._callers, self._undo = threading.Lock(), 0, ExitStack()

    @contextmanager
    def held(self, libraries: ThreadpoolController) -> Iterator[None]:
        with self._lock:
            if not self._callers:
                self._undo.enter_context(libraries.select(user_api="blas").limit(limits=1))
                self._undo.enter_context(warnings.catch_warnings())
            self._callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self._undo.close()


_PROCESS_SETTINGS = _ProcessSettings()


@functools.lru_cache(maxsize=1)
def _loaded_libraries(n_modules: int) -> ThreadpoolController:
    """The search is slow, and only an import can add to what it finds."""
    return ThreadpoolController()
