"""Timings as a table, a JSON file and a plot, with the machine that they were taken on."""

import json
import platform
import re
from dataclasses import asdict
from pathlib import Path

import joblib
from matplotlib.figure import Figure

from benchmarks.timing import Timing
from bt_jax.core import devices
from bt_jax.core.versions import installed_versions

_LIBRARIES = ("jax", "flax", "xgboost", "scikit-learn", "scikit-image", "tensorflow", "torch")


def describe_machine() -> dict[str, str]:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return {
        "processor": f"{joblib.cpu_count()} × {model[1] if model else platform.machine()}",
        "device": devices.describe(),
        **installed_versions(_LIBRARIES),
    }


def print_work(timings: list[Timing]) -> None:
    """One work's rows. "Ours is" compares each with the first of ours that ran."""
    ours = next((t.seconds for t in timings if t.by.startswith("bt_jax") and t.seconds), None)
    print(f"\n{timings[0].work:48}{'seconds':>9}{'compile':>9}{'per s':>10}{'ours is':>9}")
    for timing in timings:
        seconds, extra = timing.seconds, timing.compile_seconds
        cells = (
            f"{seconds:.4g}" if seconds else "",
            "" if extra is None else f"{extra:.1f}",
            f"{timing.items / seconds:,.0f}" if seconds and timing.items else "",
            f"{seconds / ours:.2f}×" if seconds and ours else "",
        )
        print("  {:46}{:>9}{:>9}{:>10}{:>9}  {}".format(timing.by, *cells, timing.note), flush=True)


def write_results(folder: Path, machine: dict[str, str], timings: list[Timing]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    content = {"machine": machine, "timings": list(map(asdict, timings))}
    (folder / "results.json").write_text(json.dumps(content, indent=1))
    ran = [timing for timing in timings if timing.seconds]
    figure = Figure(figsize=(11, 1 + 0.24 * len(ran)), layout="constrained")
    axes = figure.subplots()
    axes.barh(
        [f"{timing.work}: {timing.by}" for timing in ran],
        [timing.seconds or 0 for timing in ran],
        color=["#1f5fa8" if timing.by.startswith("bt_jax") else "#aab4c0" for timing in ran],
        log=bool(ran),
    )
    axes.invert_yaxis()
    axes.tick_params(labelsize=8)
    axes.set(xlabel="seconds", title=f"{machine['processor']}; {machine['device']}")
    figure.savefig(folder / "results.png", dpi=110)
