import json
import subprocess
import sys

import jax
import numpy as np
import pytest

from benchmarks.kernels import count_operations
from benchmarks.processes import run_by_turns, run_python
from benchmarks.timing import Timing, in_turns
from tests.commands import ROOT


def test_benchmarks_record_ours_beside_a_peer(tmp_path):
    names = ["boosting", "texture", "igwo", "lime"]
    command = [sys.executable, "-m", "benchmarks", *names, "--quick", f"--output={tmp_path}"]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    results = json.loads((tmp_path / "results.json").read_text())
    ran = [one for one in results["timings"] if one["seconds"]]
    ours = {one["work"] for one in ran if one["by"].startswith("bt_jax")}
    assert len(ours) >= len(names)
    assert ours == {one["work"] for one in ran if not one["by"].startswith("bt_jax")}
    assert results["machine"]["jax"] and (tmp_path / "results.png").exists()


def test_operations_are_counted_through_loops():
    def work(images, kernel, matrix):
        maps = jax.lax.conv(images, kernel, (1, 1), "VALID").reshape(2, 3, 20)
        return jax.lax.map(lambda rows: rows.astype("bfloat16") @ matrix, maps)

    inputs = (np.ones((2, 7, 6, 7)), np.ones((3, 7, 3, 3)), np.ones((20, 5), jax.numpy.bfloat16))
    counts = count_operations(jax.make_jaxpr(work)(*inputs).jaxpr)
    assert counts == {"float32": 2 * (2 * 3 * 20) * (7 * 9), "bfloat16": 2 * 2 * 3 * 20 * 5}


def test_each_side_gives_its_median_turn_and_a_skipped_one_says_so():
    def turn(number):
        yield Timing("work", "ours", (9.0, 1.0, 2.0)[number], compile_seconds=number)
        yield Timing("work", "peer", note="skipped")

    assert list(in_turns(turn, 3)) == [
        Timing("work", "ours", 2.0, compile_seconds=2, note="1.00 to 9.00 s"),
        Timing("work", "peer", note="skipped"),
    ]


def test_a_process_that_fails_is_not_timed(tmp_path):
    assert [line for _, line in run_python(["-c", "print(6 * 7)"], tmp_path).lines] == ["42\n"]
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        run_python(["-c", "1 / 0"], tmp_path)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):  # The frozen one must end too.
        run_by_turns(
            [["-c", "import time; print('cue'); time.sleep(1e4)"], ["-c", "1 / 0"]], tmp_path, "cue"
        )


def test_jobs_take_turns_until_the_longest_ends(tmp_path):
    script = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT])
for letter in sys.argv[2]:
    with open(sys.argv[1], "a") as order:
        order.write(letter)
    print("cue")
    signal.sigwait([signal.SIGCONT])
"""
    jobs = [["-c", script, tmp_path / "order", letters] for letters in ("ab", "WXYZ")]
    assert len(run_by_turns(jobs, tmp_path, "cue")) == 2
    assert (tmp_path / "order").read_text() == "aWbXYZ"
