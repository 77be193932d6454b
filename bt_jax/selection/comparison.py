"""The results of comparing optimisers, as arrays, tables and a plot."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Bool, Float
from scipy.stats import rankdata

from bt_jax.core.atomic import atomic
from bt_jax.core.tables import write_csv
from bt_jax.selection.statistics import paired_tests, stability

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Rows = list[dict[str, Any]]
MEASURES = ("cost", "accuracy", "size", "stability")


@dataclass(frozen=True)
class Trials:
    """All searches of one optimiser on one table."""

    supports: Bool[np.ndarray, "seed fold feature"]
    best_costs: Float[np.ndarray, "seed fold generation"]  # With families, the mean of theirs.
    accuracies: Float[np.ndarray, "seed fold"]  # On the outer fold's held-out rows.

    def by_seed(self) -> dict[str, Float[np.ndarray, " seed"]]:
        """Each of `MEASURES`, over the outer folds."""
        return {
            "cost": self.best_costs[..., -1].mean(axis=1, dtype=float),
            "accuracy": self.accuracies.mean(axis=1),
            "size": self.supports.sum(axis=2).mean(axis=1),
            "stability": np.array([stability(supports) for supports in self.supports]),
        }

    def band(self) -> Float[np.ndarray, "3 generation"]:
        """The lower quartile, median and upper quartile over seeds of the best cost so far."""
        return np.quantile(self.best_costs.mean(axis=1), [0.25, 0.5, 0.75], axis=0)


@dataclass(frozen=True)
class Comparison:
    trials: dict[str, dict[str, Trials]]  # By table, then by optimiser.
    evaluations: Float[np.ndarray, " generation"]  # Spent in one search by each generation's end.
    settings: dict[str, Any]

    def seeds(self) -> Rows:
        return [
            {**names, "seed": seed, **dict(zip(MEASURES, map(float, values), strict=True))}
            for names, trials in self._each()
            for seed, values in enumerate(zip(*trials.by_seed().values(), strict=True))
        ]

    def summary(self) -> Rows:
        """Means and standard deviations over seeds, and the mean rank by cost (1 is best)."""
        rows = []
        for table, optimisers in self.trials.items():
            ranks = rankdata(self._measure(table, "cost").round(7), axis=0).mean(axis=1)
            for (optimiser, trials), rank in zip(optimisers.items(), ranks, strict=True):
                row: dict[str, Any] = {"table": table, "optimiser": optimiser}
                for name, values in trials.by_seed().items():
                    row |= {name: float(values.mean()), f"{name}_sd": float(values.std(ddof=1))}
                rows.append(row | {"cost_rank": float(rank)})
        return rows

    def convergence(self) -> Rows:
        return [
            {**names, "evaluations": int(spent), "q25": low, "median": median, "q75": high}
            for names, trials in self._each()
            for spent, (low, median, high) in zip(
                self.evaluations, trials.band().T.tolist(), strict=True
            )
        ]

    def tests(self) -> Rows:
        """Paired by seed within each table, and by table across them."""
        names = list(next(iter(self.trials.values())))
        rows = []
        for measure in ("cost", "accuracy"):
            results = {table: self._measure(table, measure) for table in self.trials}
            scopes = [(table, "seed", values) for table, values in results.items()]
            if len(results) > 1:
                means = np.stack([values.mean(axis=1) for values in results.values()], axis=1)
                scopes.append(("", "table", means))
            for table, paired_by, values in scopes:
                scope = {"table": table, "paired_by": paired_by, "measure": measure}
                rows += [scope | test for test in paired_tests(names, values)]
        return rows

    def write(self, folder: str | Path) -> None:
        """Writes the four tables as CSV files, `settings.json` and `convergence.png`."""
        from matplotlib.figure import Figure

        folder = Path(folder).expanduser()
        for make in (self.seeds, self.summary, self.convergence, self.tests):
            file = folder / f"{make.__name__}.csv"
            if rows := make():
                write_csv(file, list(rows[0]), (list(row.values()) for row in rows))
            else:  # A lone optimiser has no tests, and an earlier comparison's are not its own.
                file.unlink(missing_ok=True)
        with atomic(folder / "settings.json") as draft:
            draft.write_text(json.dumps(self.settings, indent=2, default=repr), encoding="utf-8")
        self.draw(figure := Figure(layout="constrained"))
        with atomic(folder / "convergence.png") as draft:
            figure.savefig(draft, dpi=150)

    def draw(self, figure: "Figure") -> None:
        """The convergence of each optimiser, in a panel for each table."""
        n_columns = min(3, len(self.trials))
        n_rows = -(-len(self.trials) // n_columns)
        figure.set_size_inches(5 * n_columns + 2, 4 * n_rows)
        for place, (table, optimisers) in enumerate(self.trials.items(), start=1):
            axes = figure.add_subplot(n_rows, n_columns, place)
            for trials in optimisers.values():
                low, median, high = trials.band()
                axes.plot(self.evaluations, median)
                axes.fill_between(self.evaluations, low, high, alpha=0.2)
            axes.set(xlabel="Evaluations", ylabel="Best cost (median, quartiles)")
            axes.set_title(table, parse_math=False)  # Names may hold dollar signs.
        legend = figure.legend(axes.lines, optimisers, loc="outside right center", frameon=False)
        for name in legend.get_texts():
            name.set_parse_math(False)

    def _each(self) -> list[tuple[dict[str, str], Trials]]:
        return [
            ({"table": table, "optimiser": optimiser}, trials)
            for table, optimisers in self.trials.items()
            for optimiser, trials in optimisers.items()
        ]

    def _measure(self, table: str, name: str) -> Float[np.ndarray, "optimiser seed"]:
        return np.stack([trials.by_seed()[name] for trials in self.trials[table].values()])
