"""The page that a sweep writes."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bt_jax.report.page import write_page

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Row = Mapping[str, Any]  # A line of results.csv.

_BEST, _OTHER, _STOPPED = "#d9730d", "#1f5fa8", "#a5b0bd"
_WIDE_SPAN = 8  # Values whose largest is this many times the least get a logarithmic axis.


def write_sweep_page(
    path: Path,
    rows: Sequence[Row],
    histories: Sequence[Sequence[Mapping[str, float]]],
    *,
    keys: Sequence[str],
    metric: str,
    notes: Sequence[str],
    synthetic: bool,
) -> None:
    """`rows` are best first, each with its training history. `keys` are the settings varied."""
    ranked = [row for row in rows if row["rank"]]
    candidates = list({row["rank"]: row for row in ranked}.values())
    plots = {key: _setting_plot(ranked, key, metric) for key in keys if ranked}
    if any(histories):
        plots["Each network's own head, by epoch"] = _curves_plot(rows, histories)
    write_page(
        path,
        "sweep.html",
        rows=rows,
        candidates=candidates,
        keys=keys,
        metric=metric,
        plots=plots,
        notes=notes,
        synthetic=synthetic,
    )


def _setting_plot(rows: Sequence[Row], key: str, metric: str) -> str:
    axes = _axes(f"validation {metric}")
    values = [row[key] for row in rows]
    if all(type(value) in (int, float) for value in values):
        if 0 < _WIDE_SPAN * min(values) <= max(values):
            axes.set_xscale("log")
        if len(ticks := sorted(set(values))) <= 6:
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            axes.set_xticks([], minor=True)
    else:
        names = sorted(set(map(str, values)))
        values = [names.index(str(value)) for value in values]
        axes.set_xticks(range(len(names)), names, parse_math=False)
    for row, x in reversed(list(zip(rows, values, strict=True))):
        colour = _colour(row)
        axes.plot(x, row[f"validation_{metric}"], "o", color=colour, markersize=3, alpha=0.5)
        axes.plot(x, row["mean"], "_", color=colour, markersize=16, markeredgewidth=2)
    axes.margins(0.12)
    return _uri(axes)


def _curves_plot(rows: Sequence[Row], histories: Sequence[Sequence[Mapping[str, float]]]) -> str:
    axes = _axes("validation accuracy")
    for row, history in reversed(list(zip(rows, histories, strict=True))):
        accuracies = [figures["validation_accuracy"] for figures in history]
        epochs = range(1, len(history) + 1)
        axes.plot(epochs, accuracies, ".-", color=_colour(row), linewidth=1.2, markersize=3)
    axes.locator_params(axis="x", integer=True)
    return _uri(axes)


def _colour(row: Row) -> str:
    return {1: _BEST, None: _STOPPED}.get(row["rank"], _OTHER)


def _axes(label: str) -> "Axes":
    from matplotlib.figure import Figure

    axes = Figure(figsize=(5, 2.8), layout="constrained").subplots()
    axes.set_ylabel(label.replace("_", " "))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#dfe4ea")
    return axes


def _uri(axes: "Axes") -> str:
    encoded = io.BytesIO()
    axes.figure.savefig(encoded, format="png", dpi=160)  # type: ignore[union-attr]
    return f"data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}"
