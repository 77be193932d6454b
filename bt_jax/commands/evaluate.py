"""`evaluate`: scores a saved model on labelled data, and notices images that it has seen."""

import logging
from pathlib import Path

import numpy as np

import bt_jax
from bt_jax import runs
from bt_jax.commands.outputs import protect_folder
from bt_jax.commands.train import print_summary
from bt_jax.core.errors import UserError
from bt_jax.core.tables import write_row_table
from bt_jax.core.views import THUMBNAIL
from bt_jax.data.class_map import match_classes
from bt_jax.data.copies import find_relatives
from bt_jax.pipeline.config import names_in
from bt_jax.pipeline.defaults import base_config
from bt_jax.pipeline.scoring import Scorecard, overlap_subsets
from bt_jax.pipeline.study import Study, open_study

log = logging.getLogger(__name__)

_FILES = ("predictions.csv", "groups.csv", "metrics.json", "report.html")


def run(
    workdir: Path,
    path: str,
    output: Path,
    class_map: str,
    series: str | None,
    skip_unreadable: bool,
) -> None:
    earlier = output / "metrics.json"
    is_evaluation = earlier.is_file() and b'"kind": "external"' in earlier.read_bytes()
    protect_folder(output, _FILES, [path], may_replace=is_evaluation)
    pairs = _parse_mapping(class_map)
    model = bt_jax.load(workdir)
    study = open_study(path, model.views, series=series, skip_unreadable=skip_unreadable)
    data = study.dataset
    found, known = match_classes(data.classes, model.classes, pairs)
    model = model.merged(known)
    labels = np.array([model.classes.index(name) for name in found])[data.labels]
    subsets, overlap = _overlap(workdir, study)
    notes = [f"All {len(labels):,} images of the data were scored.", overlap]
    notes += study.notes
    for note in notes:
        log.info(note)
    card = Scorecard(study, labels, base_config().trust.deletion_images)
    card.add(model, np.arange(len(labels)))
    metrics = card.metrics(model, subsets) | {"split": {"kind": "external", "notes": notes}}
    for note in metrics["notes"]:
        log.warning(note)
    write_row_table(output / "groups.csv", data.rows, {"group": study.groups.group.tolist()})
    card.write(model, metrics, output, f"Evaluation on {Path(path).name}")
    print_summary(metrics, output)


def _parse_mapping(text: str) -> list[tuple[str, str]]:
    pairs = [pair.partition("=") for pair in names_in(text)]
    if not all(all(pair) for pair in pairs):
        raise UserError(f"--class_map={text}: write it as DATA_CLASS=MODEL_CLASS,...")
    return [(source, target) for source, _, target in pairs]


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
