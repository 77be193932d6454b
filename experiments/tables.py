"""Cells with intervals, and the tables and figures that are written from them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure

from bt_jax.core.atomic import atomic
from bt_jax.core.tables import write_csv

SHARE, LOSS, GAIN = "Score", "Test loss", "Difference in accuracy, points"
_MARKUP = re.compile(r"[\\|<>&*`\[\]]|(?<![^\W_])_|_(?![^\W_])")

Drawing = Callable[[Figure], None]


class Cell(NamedTuple):
    text: str
    value: float | None = None
    bounds: Sequence[float] | None = None
    axis: str = ""  # Cells with the same one are drawn together.
    label: str = ""  # For its dot.


def estimate(
    value: float | None, bounds: Sequence[float] | None, axis: str = SHARE, form: str = ".3f"
) -> Cell:
    if value is None:
        return Cell("undefined")
    scale, form, unit = (100, ".1f", "%") if axis == SHARE else (1, form, "")
    low, high = (format(scale * bound, form) for bound in bounds or (0, 0))
    interval = f" ({low}{' to ' if '+' in form else '–'}{high})" if bounds else ""
    return Cell(f"{scale * value:{form}}{unit}{interval}", value, bounds, axis)


def claim(printed: str | None, axis: str = SHARE) -> Cell:
    """A paper's figure, with the digits that it prints."""
    if printed is None:
        return Cell("not given")
    return Cell(printed, float(printed.replace("%", "e-2")), axis=axis)


def not_run(reason: object) -> Cell:
    return Cell(f"not run: {reason}")


@dataclass(frozen=True)
class Table:
    name: str  # Of its files.
    title: str
    rows: dict[str, dict[str, Cell]]  # By row, then by column.

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows.values() for column in row))

    def markdown(self) -> str:
        lines = [["", *self.columns]] + [
            [name, *(row.get(column, Cell("")).text for column in self.columns)]
            for name, row in self.rows.items()
        ]
        head, *body = (f"| {' | '.join(map(_escape, line))} |" for line in lines)
        rule = "|---" * len(lines[0]) + "|"
        return "\n".join([f"## {_escape(self.title)}\n", head, rule, *body])

    def write_csv(self, path: Path) -> None:
        lines = (
            [name, column, cell.text, cell.value, *(cell.bounds or (None, None))]
            for name, row in self.rows.items()
            for column, cell in row.items()
        )
        write_csv(path, ["row", "column", "text", "value", "low", "high"], lines)

    def draw(self, figure: Figure) -> None:
        """A dot for each figure, and a bar for its interval."""
        cells = [cell for row in self.rows.values() for cell in row.values() if cell.axis]
        names = list(dict.fromkeys(cell.axis for cell in cells)) or [SHARE]
        figure.set_size_inches(4 + 4 * len(names), 1.8 + 0.45 * len(self.rows))
        panels = dict(zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True))
        dots = {}
        for y, row in enumerate(self.rows.values()):
            for column, cell in row.items():
                if cell.axis:
                    place, panel = self.columns.index(column), panels[cell.axis]
                    height = y + 0.9 * ((place + 0.5) / len(self.columns) - 0.5)
                    (dots[column],) = panel.plot(cell.value, height, "o", color=f"C{place}")
                    if cell.bounds:
                        panel.hlines(height, *cell.bounds, color=f"C{place}")
                    if cell.label:
                        style = {"color": f"C{place}", "size": 7, "va": "center"}
                        beyond = panel.get_yaxis_transform()
                        panel.text(1.01, height, cell.label, transform=beyond, **style)
        for name, panel in panels.items():
            panel.set(xlabel=name, ylim=(len(self.rows) - 0.5, -0.5))
            panel.set_yticks(range(len(self.rows)), list(self.rows) if name == names[0] else [])
            panel.grid(alpha=0.3)
        figure.legend(dots.values(), dots, loc="outside lower center", ncols=3, frameon=False)


@dataclass(frozen=True)
class Report:
    tables: list[Table]
    notes: list[str]
    drawings: dict[str, Drawing] = field(default_factory=dict)  # Beside each table's own.

    def write(self, folder: Path, command: str, setting: str, notes: list[str]) -> str:
        """Writes tables.md, which it returns, and a CSV file and figure for each table."""
        listed = "\n".join(f"- {_escape(note)}" for note in [*self.notes, *notes])
        shown = "".join(f"    {line}\n" for line in command.splitlines())
        parts = [shown + "\n" + _escape(setting), *(one.markdown() for one in self.tables), listed]
        text = "\n\n".join(parts) + "\n"
        with atomic(folder / "tables.md") as draft:
            draft.write_text(text, encoding="utf-8", errors="replace")
        for table in self.tables:
            table.write_csv(folder / f"{table.name}.csv")
        titles = {table.name: f"{table.title}\n" for table in self.tables}
        for name, draw in ({one.name: one.draw for one in self.tables} | self.drawings).items():
            # Class names and paths may hold dollar signs.
            with rc_context({"text.parse_math": False}), atomic(folder / f"{name}.png") as draft:
                figure = Figure(layout="constrained")
                draw(figure)
                figure.suptitle(titles.get(name, "") + _readable(setting), size=10, wrap=True)
                figure.savefig(draft, dpi=120)
        return _readable(text)


def _escape(text: str) -> str:
    """Class names and paths stay text in Markdown."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _readable(text: str) -> str:
    """A path need not be valid Unicode."""
    return text.encode(errors="replace").decode()
