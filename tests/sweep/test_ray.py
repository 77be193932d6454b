"""Sweeps on real Ray nodes, which are killed along the way."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest

from bt_jax.core.errors import UserError
from bt_jax.data.phantoms import write_phantoms
from bt_jax.pipeline.sweep.cluster import connection, private_nodes
from tests.commands import COMMAND, ROOT, read_csv

N_TRIALS = 12
SWEEP = [
    "sweep",
    "--config=texture_igwo",
    "--config.texture.size=32",
    "--config.texture.families=lbp",
    "--config.selection.name=none",
    "--config.classifier.members=naive_bayes",
    "--config.sweep.space={'classifier.n_folds': [2, 3, 4, 5]}",
    "--config.sweep.cpus_per_trial=1",
]
# Every Python process of a sweep loads this, which notes and stops any step beyond loopback.
GUARD = """
import os, sys
def guard(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    is_local = host in (None, "127.0.0.1", "::1", "localhost")
    with open(os.path.join(os.path.dirname(__file__), "sockets.txt"), "a") as log:
        print("loopback" if is_local else f"{event} {host} in {sys.argv[0]}", file=log)
    if not is_local:
        raise PermissionError(host)
sys.addaudithook(guard)
"""


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@contextlib.contextmanager
def started(flags):
    with subprocess.Popen([*COMMAND, *flags], cwd=ROOT, stderr=subprocess.PIPE, text=True) as sweep:
        try:
            yield sweep
        finally:
            sweep.kill()


def family_of(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def each(processes, ask):
    answers = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            answers += ask(process)
    return answers


def check_only_loopback(processes):
    sockets = each(processes, lambda process: process.net_connections("inet"))
    assert sum(one.status == psutil.CONN_LISTEN for one in sockets) >= 4
    hosts = {ip_address(end.ip) for one in sockets for end in (one.laddr, one.raddr) if end}
    assert {str(getattr(ip, "ipv4_mapped", None) or ip) for ip in hosts} <= {"127.0.0.1", "::1"}


def results_in(workdir):
    return {f.parent.name: f.stat().st_mtime_ns for f in workdir.glob("trials/*/metrics.json")}


def kill_a_local_sweep(flags, workdir):
    with started(flags) as sweep:
        wait_for(lambda: len(results_in(workdir)) >= 2, sweep)
        processes = family_of(sweep.pid)
        sweep.send_signal(signal.SIGSTOP)
        check_only_loopback(processes)
        sweep.kill()
    # Ray's two idle agents would take a minute to go. All else must end with the sweep.
    each(processes, lambda process: [process.kill()] if "Agent" in process.name() else [])
    deadline = time.monotonic() + 30
    while left := each(processes, lambda p: [p] * (p.status() != psutil.STATUS_ZOMBIE)):
        assert time.monotonic() < deadline, left
        time.sleep(0.1)


def lose_a_node(flags, workdir):
    """Runs the sweep on two nodes, and kills one. Returns the trial that it was running."""
    from ray.cluster_utils import Cluster

    cluster = Cluster(shutdown_at_exit=False)
    try:
        quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
        cluster.add_node(include_dashboard=False, _system_config=quick)
        raylet = cluster.add_node().all_processes["raylet"][0].process.pid

        def running_there():
            files = [Path(f.path) for f in each(family_of(raylet), psutil.Process.open_files)]
            return [file.parent.name for file in files if file.name == "log.txt"]

        with started([*flags, f"--address={cluster.address}"]) as sweep:
            (lost,) = wait_for(running_there, sweep)
            each(family_of(raylet)[::-1], lambda process: [process.kill()])
            assert lost not in results_in(workdir)
            check_only_loopback(family_of(os.getpid())[1:])
            log = sweep.communicate(timeout=300)[1]
        assert sweep.returncode == 0 and "on 2 node(s)" in log, log
        assert f"Trial {lost} was lost" in log
        return lost
    finally:
        cluster.shutdown()


@pytest.mark.filterwarnings("ignore:os.fork")  # Each of Ray's forks goes straight on to an exec.
def test_a_sweep_outlives_its_own_death_and_a_nodes_and_stays_on_loopback(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(GUARD)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(ROOT)]))
    workdir, manifest = tmp_path / "sweep", write_phantoms(tmp_path / "data", 96, size=32)
    flags = [*SWEEP, f"--config.data.path={manifest}", f"--workdir={workdir}"]

    with tempfile.TemporaryDirectory(dir="/tmp") as leftovers:
        monkeypatch.setenv("RAY_TMPDIR", leftovers)
        kill_a_local_sweep(flags, workdir)
        before = results_in(workdir)
        assert 2 <= len(before) < N_TRIALS - 2
        with private_nodes():
            lost = lose_a_node(flags, workdir)

    rows = read_csv(workdir / "results.csv")
    assert sorted(row["trial"] for row in rows) == sorted(results_in(workdir))
    assert len(rows) == N_TRIALS and {row["status"] for row in rows} == {"finished"}
    assert lost in results_in(workdir) and before.items() <= results_in(workdir).items()
    assert set((tmp_path / "sockets.txt").read_text().splitlines()) == {"loopback"}


def test_an_address_where_nothing_answers_is_refused_at_once():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{closed.getsockname()[1]}", "no port"):
            with pytest.raises(UserError, match="cannot join a Ray cluster"), connection(address):
                pass
