import gc
import sys
import threading
import time
import warnings
from contextlib import closing
from types import ModuleType

import numpy as np
import pytest
import xgboost  # noqa: F401 - it loads OpenMP.
from threadpoolctl import threadpool_info

from bt_jax.core.process import importing
from bt_jax.core.threads import map_on_cores


def library_threads():
    return {one["filepath"]: one["num_threads"] for one in threadpool_info()}


def test_pieces_run_side_by_side_and_come_back_in_order():
    meeting = threading.Barrier(2, timeout=30)

    def square(number):
        meeting.wait()
        return np.square(number)

    assert list(map_on_cores(square, range(6), threads=2)) == [0, 1, 4, 9, 16, 25]


@pytest.mark.parametrize("threads", [1, 2])
def test_libraries_get_one_thread_until_the_end_even_if_that_is_an_error(threads):
    before, inside = library_threads(), set()

    def work(number):
        inside.update(library_threads().values())
        return 1 / number

    with pytest.raises(ZeroDivisionError):
        list(map_on_cores(work, [1, 2, 0, 3], threads))
    assert inside == {1}
    assert library_threads() == before


def test_overlapping_callers_leave_the_process_as_it_was():
    before = library_threads(), list(warnings.filters)
    first, second = (map_on_cores(warnings.simplefilter, ["ignore"] * 2, 2) for _ in range(2))
    for step in (next, list):
        step(first), step(second)
    assert (library_threads(), warnings.filters) == before


def test_waiting_pieces_are_dropped_once_nobody_wants_them():
    begun = []

    def work(number):
        begun.append(number)
        time.sleep(0.01)

    with closing(map_on_cores(work, range(3000), 2)) as results:
        next(results)
    assert len(begun) < 3000


def test_what_a_caller_froze_stays_frozen(monkeypatch):
    gc.freeze()
    try:
        with importing():
            monkeypatch.setitem(sys.modules, "newly_imported", ModuleType("newly_imported"))
        assert gc.get_freeze_count() > 10_000
    finally:
        gc.unfreeze()


def test_collection_resumes_after_imports_that_fail():
    with pytest.raises(ImportError), importing():
        assert not gc.isenabled()
        raise ImportError
    assert gc.isenabled()
