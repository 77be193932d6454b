"""What a sweep ends with: results.csv, a page, and the best config."""

import pprint
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from bt_jax.core.atomic import atomic
from bt_jax.core.tables import write_csv
from bt_jax.pipeline.sweep.folder import Result
from bt_jax.pipeline.sweep.plan import METRICS, Plan, Trial
from bt_jax.pipeline.sweep.ranking import Standing
from bt_jax.report.sweep import write_sweep_page

_BEST = '''"""The best config of a sweep, with every setting spelt out."""

from ml_collections.config_dict import ConfigDict, placeholder

SETTINGS = {settings}


def get_config():
    return ConfigDict(SETTINGS)
'''


def write_results(
    folder: Path,
    plan: Plan,
    results: Mapping[Trial, Result],
    standings: list[Standing],
    notes: list[str],
) -> None:
    sweep = plan.config.sweep
    places = {standing.candidate: place for place, standing in enumerate(standings)}
    order = sorted(results, key=lambda trial: (places.get(trial.candidate, len(places)), trial))
    rows = []
    for trial in order:
        result, place = results[trial], places.get(trial.candidate)
        figures = result.get("validation", {})
        rows.append(
            {
                "rank": None if place is None else place + 1,
                "trial": trial.name,
                "seed": trial.seed,
                "status": result["status"],
                **{key: shown(value) for key, value in plan.candidates[trial.candidate].items()},
                "mean": None if place is None else standings[place].mean,
                "deviation": None if place is None else standings[place].deviation,
                **{f"validation_{name}": figures.get(name) for name in METRICS},
                "epochs": len(result.get("history", ())),
                "seconds": round(result.get("seconds", 0), 1),
                "reason": result.get("reason"),
            }
        )
    write_csv(folder / "results.csv", list(rows[0]), (list(row.values()) for row in rows))
    write_sweep_page(
        folder / "report.html",
        rows,
        [results[trial].get("history", []) for trial in order],
        keys=list(plan.candidates[0]),
        metric=sweep.metric,
        notes=notes,
        synthetic=plan.config.data.path is None,
    )
    if standings:
        best = plan.config_of(Trial(standings[0].candidate, sweep.seeds[0]))
        text = _BEST.format(settings=pprint.pformat(_literal(best), width=100))
        with atomic(folder / "best.py") as draft:
            draft.write_text(text, encoding="utf-8")


def shown(value: Any) -> Any:
    """A setting's value as the command line takes it."""
    if isinstance(value, tuple):
        return shown(value[0]) if len(value) == 1 else ",".join(map(str, value))
    return value


class _Code(str):
    def __repr__(self) -> str:
        return str(self)


def _literal(section: ConfigDict) -> dict[str, Any]:
    """An unset field keeps its type, so that the command line can still set it."""
    fields: dict[str, Any] = {}
    for name, value in section.items():
        kind = section.get_type(name)
        if isinstance(value, ConfigDict):
            value = _literal(value)
        elif value is None and kind is not type(None):
            value = _Code(f"placeholder({kind.__name__})")
        fields[name] = value
    return fields
