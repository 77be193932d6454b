import platform
import subprocess
import sys

import pytest

# Threads that are all alive, as a library's pools are, take turns to fill and free 24 MB.
_TAKING_TURNS = """
import os, resource, threading
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
from bt_jax.core.process import prepare_process
prepare_process()

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()

turn, all_alive = threading.Lock(), threading.Barrier(16)

def work():
    with turn:
        len(b"x" * (24 << 20))
    all_alive.wait()

before = resident()
threads = [threading.Thread(target=work) for _ in range(all_alive.parties)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print((resident() - before) >> 20)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="The settings are glibc's")
def test_freed_memory_is_kept_for_each_core_and_not_for_each_thread():
    kept = int(subprocess.check_output([sys.executable, "-c", _TAKING_TURNS]))
    assert 20 < kept < 4 * 24
