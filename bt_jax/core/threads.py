"""Pieces of NumPy, scikit-learn or XGBoost work, side by side on the cores."""

import functools
import sys
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from bt_jax.core.process import with_stack_room

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def map_on_cores(
    work: Callable[[_Item], _Result], items: Sequence[_Item], threads: int | None = None
) -> Generator[_Result, None, None]:
    """`map`, with a thread for each core, for pieces too small for a library to share out.

    The libraries' own threads would fight these, and their number would change how products
    round, so each piece gets one.
    """
    libraries = _loaded_libraries(len(sys.modules))
    threads = min(threads or joblib.cpu_count(), len(items))
    with libraries.limit(limits=1):
        if threads <= 1:
            yield from map(work, items)
            return
        # BLAS has one limit for the process, but OpenMP has one for each thread.
        limit_openmp = functools.partial(libraries.limit, limits=1, user_api="openmp")
        with ThreadPoolExecutor(threads, initializer=limit_openmp) as pool:
            yield from pool.map(functools.partial(with_stack_room, work), items)


@functools.lru_cache(maxsize=1)
def _loaded_libraries(n_modules: int) -> ThreadpoolController:
    """The search is slow, and only an import can add to what it finds."""
    return ThreadpoolController()
