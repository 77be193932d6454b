"""The default command: fits a config, tests it and writes the run folder."""

import shlex
from pathlib import Path
from typing import Any

from bt_jax.core.process import import_sklearn_alone, importing
from bt_jax.pipeline.config import config_name, load_config


def run(config: str, overrides: dict[str, str], workdir: Path | None) -> None:
    settings = load_config(config, overrides)
    with importing():
        from bt_jax.pipeline.head_start import head_start
    with head_start(settings) as wait_for_data:
        with importing():
            import_sklearn_alone()
            from bt_jax.pipeline.checks import check_config
            from bt_jax.pipeline.run import read_metrics, train_and_evaluate
        check_config(settings)  # Now, because a bad setting could keep the data waiting.
        wait_for_data()
        workdir = train_and_evaluate(settings, workdir, config_name(config))
    metrics = read_metrics(workdir)
    print_summary(metrics, workdir)
    if metrics["synthetic"]:
        command = f"python -m bt_jax.main {shlex.quote(f'--config={config}')}"
        print(f"For real data: {command} --config.data.path=FOLDER_OR_MANIFEST")


def print_summary(metrics: dict[str, Any], folder: Path) -> None:
    bounds = metrics["intervals"]["accuracy"]
    interval = f" ({bounds[0]:.1%} to {bounds[1]:.1%})" if bounds else ""
    if rounds := metrics.get("rounds"):
        each = ", ".join(f"{accuracy:.1%}" for accuracy in rounds["accuracies"])
        print(
            f"Mean accuracy {rounds['mean_accuracy']:.1%} over rounds of folds ({each}). Round 1:"
        )
    print(
        f"Accuracy {metrics['accuracy']:.1%}{interval} on {metrics['n_images']:,} test images"
        f"{', with a model of synthetic phantoms' if metrics['synthetic'] else ''}. "
        f"The majority class alone gives {metrics['majority_accuracy']:.1%}."
    )
    for name, subset in metrics["subsets"].items():
        if subset["n_images"]:
            print(f"  {name.replace('_', ' ')}: {subset['accuracy']:.1%} of {subset['n_images']:,}")
    if patients := metrics.get("patients"):
        print(f"  by patient: {patients['accuracy']:.1%} of {patients['n_patients']:,}")
    sets = metrics["prediction_sets"]
    print(
        f"Calibration error {metrics['calibration']['error']:.3f}. Prediction sets cover "
        f"{sets['coverage']:.1%} (asked: {sets['target']:.1%}), with {sets['mean_size']:.2f} "
        f"classes each. Blank or unfamiliar: {sum(metrics['flagged'].values()):,}."
    )
    print(f"Report: {(folder / 'report.html').absolute()}")
