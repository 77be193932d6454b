"""Processes share stages and compiled code through the cache."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from time import sleep

from bt_jax.core import process
from bt_jax.core.store import Store
from tests.commands import ROOT

HOLDER = """
import pathlib, sys
from bt_jax.core.store import Store
Store(pathlib.Path(sys.argv[1])).folder("stage", "key", lambda _: input("building\\n"))
"""
COMPILER = """
from bt_jax.core.process import prepare_process
prepare_process()
import jax, numpy as np
from bt_jax.core import devices
events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
total = devices.jit(lambda x: devices.map_images(lambda _, row: row @ row, (), x).sum())
print(total(np.ones((8, 3))), devices.mesh().size, any("cache_hits" in name for name in events))
"""


def test_a_stage_wanted_by_several_at_once_is_built_once(tmp_path):
    builds, together = [], Barrier(4)

    def want(_):
        together.wait()
        return Store(tmp_path).folder("stage", "key", lambda f: builds.append(sleep(0.1)))

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(want, range(4)))) == len(builds) == 1


def test_a_killed_builder_leaves_the_stage_to_the_next(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        ThreadPoolExecutor(1) as pool,
        subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], cwd=ROOT, **pipes) as holder,
    ):
        assert holder.stdout.readline() == b"building\n"
        waiting = pool.submit(Store(tmp_path).folder, "stage", "key", lambda f: (f / "a").touch())
        sleep(0.2)
        assert not waiting.done()
        holder.kill()
        assert (waiting.result() / "a").exists()


def test_compiled_code_serves_the_next_process(tmp_path):
    environment = {name: text for name, text in os.environ.items() if not name.startswith("JAX_")}
    environment |= {
        "BT_JAX_CACHE": str(tmp_path),
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "4",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    command = [sys.executable, "-c", COMPILER]
    said = [subprocess.check_output(command, cwd=ROOT, env=environment, text=True) for _ in "ab"]
    assert said == ["24.0 4 False\n", "24.0 4 True\n"]


def test_compiled_code_is_kept_apart_for_each_kind_of_cpu(tmp_path, monkeypatch):
    def folder_for(description):
        (tmp_path / "cpuinfo").write_text(description)
        monkeypatch.setattr(os, "environ", {})
        process.prepare_process()
        return os.environ["JAX_COMPILATION_CACHE_DIR"]

    monkeypatch.setattr(process, "_CPU_INFO", tmp_path / "cpuinfo")
    new = folder_for("cpu MHz: 3000\nflags: avx2 avx512f\n")
    assert new == folder_for("cpu MHz: 2000\nflags: avx2 avx512f\n")
    assert new != folder_for("cpu MHz: 3000\nflags: avx2\n")
