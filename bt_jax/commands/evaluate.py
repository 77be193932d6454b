"""`evaluate`: scores a saved model on labelled data, and notices images that it has seen."""

import logging
from pathlib import Path

import numpy as np

import bt_jax
from bt_jax import runs
from bt_jax.commands.train import print_summary
from bt_jax.core.errors import UserError
from bt_jax.data.class_names import match_classes
from bt_jax.data.copies import THUMBNAIL, find_relatives
from bt_jax.pipeline.config import names_in
from bt_jax.pipeline.scoring import Scorecard, overlap_subsets
from bt_jax.pipeline.study import Study, open_study

log = logging.getLogger(__name__)


def run(
    workdir: Path,
    path: str,
    output: Path,
    class_map: str,
    series: str | None,
    skip_unreadable: bool,
) -> None:
    _check_output(output, path)
    mapping = _parse_mapping(class_map)
    model = bt_jax.load(workdir)
    study = open_study(path, model.views, series=series, skip_unreadable=skip_unreadable)
    data = study.dataset
    labels = np.array(match_classes(data.classes, model.classes, mapping))[data.labels]
    subsets, overlap = _overlap(workdir, study)
    notes = [f"All {len(labels):,} images of the data were scored.", overlap]
    notes += [*data.notes, *study.groups.notes]
    for note in notes:
        log.info(note)
    card = Scorecard(study, labels)
    card.add(model, np.arange(len(labels)))
    metrics = card.metrics(model, subsets) | {"split": {"kind": "external", "notes": notes}}
    card.write(model, metrics, output, f"Evaluation on {Path(path).name}")
    print_summary(metrics, output)


def _check_output(output: Path, source: str) -> None:
    """An earlier evaluation may be replaced, and nothing else."""
    runs.protect_output_folder(output, [source])
    metrics = output / "metrics.json"
    is_evaluation = metrics.exists() and b'"kind": "external"' in metrics.read_bytes()
    for file in (output / "predictions.csv", metrics, output / "report.html"):
        if file.exists() and (not is_evaluation or file.resolve() == Path(source).resolve()):
            raise UserError(f"--output={output} would overwrite {file}. Choose another folder.")


def _parse_mapping(text: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in names_in(text)]
    if not all(all(pair) for pair in pairs):
        raise UserError(f"--class_map={text}: write it as DATA_CLASS=MODEL_CLASS,...")
    return {source: target for source, _, target in pairs}


def _overlap(workdir: Path, study: Study) -> tuple[dict[str, np.ndarray], str]:
    folder = runs.find_model(workdir)[0].resolve()
    file = folder.parent / runs.SIGNATURES
    if folder.name != "model" or not file.exists():
        return {}, "The model came without its run, so overlap with its training data is unknown."
    with study.stopwatch.stage("Overlap with training"), np.load(file) as kept:
        found = find_relatives(study.decoded.pixels[THUMBNAIL], kept["thumbnails"])
    has_copy = found.has_copy & ~study.decoded.blank
    has_relative = has_copy | (found.has_look_alike & ~study.decoded.blank)
    note = (
        f"{has_copy.sum():,} of them are copies of images that the model learned from, and "
        f"{(has_relative & ~has_copy).sum():,} more look like neighbouring slices."
    )
    return overlap_subsets(has_relative, has_copy), note
