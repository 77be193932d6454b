"""`sweep`: searches a config's settings, and leaves the best config ready to run."""

import shlex
from collections import Counter
from pathlib import Path

from bt_jax.core.errors import UserError
from bt_jax.core.extras import ensure
from bt_jax.pipeline.config import config_name, load_config


def run(config: str, overrides: dict[str, str], workdir: Path | None, address: str | None) -> None:
    settings = load_config(config, overrides, sweep=True)
    ensure("ray", "sweep")
    from bt_jax.pipeline.sweep.results import shown
    from bt_jax.pipeline.sweep.run import run_sweep

    folder, plan, results, standings = run_sweep(settings, workdir, config_name(config), address)
    counts = Counter(result["status"] for result in results.values())
    print(f"Trials: {', '.join(f'{count} {status}' for status, count in sorted(counts.items()))}.")
    if not standings:
        reasons = (one["reason"] for one in results.values() if one["status"] == "failed")
        raise UserError(
            f"No candidate finished every seed. {next(reasons, '')} See {folder / 'results.csv'}. "
            "The same command tries failed trials again."
        )
    best = standings[0]
    print(
        f"Best mean validation {settings.sweep.metric}: {best.mean:.4f} over {len(best.scores)} "
        f"seed(s){', on synthetic phantoms' if settings.data.path is None else ''}."
    )
    for key, value in plan.candidates[best.candidate].items():
        print(f"  {key} = {shown(value)}")
    print(f"Report: {folder / 'report.html'}")
    flag = shlex.quote(f"--config={folder / 'best.py'}")
    print(f"No test image has been scored. To test the best: python -m bt_jax.main {flag}")
