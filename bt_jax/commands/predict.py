"""`predict`: a row of probabilities for each picture, and a summary of each volume or series."""

import logging
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bt_jax import runs
from bt_jax.commands.inputs import open_inputs, refuse_unread
from bt_jax.core.errors import UserError
from bt_jax.core.progress import progress
from bt_jax.core.tables import write_csv, write_rows
from bt_jax.core.types import Row
from bt_jax.data.decoding import decode
from bt_jax.pipeline.model import Model
from bt_jax.pipeline.predictions import Columns, Prediction, predict_decoded

log = logging.getLogger(__name__)

_DECODED_AT_ONCE = 4096


def run(workdir: Path, paths: list[str], output: Path | None, series: str | None) -> None:
    if output:
        _check_output(output, paths)
    model, found = open_inputs(workdir, paths, series)
    columns = Columns.of(model, found.rows, has_labels=False)
    problems, study_of = list(found.problems), dict(zip(found.rows, found.studies, strict=True))
    studies: dict[str, Counter[str]] = defaultdict(Counter)

    def lines() -> Iterator[list[Any]]:
        predictions = _stream(model, found.rows, problems)
        for prediction in progress(predictions, "Predicting", total=len(found.rows)):
            cells = columns.cells(prediction)
            if study := study_of[prediction.row]:
                studies[study][cells[1]] += 1
            yield cells

    if output:
        write_csv(output, columns.header(), lines())
    else:
        write_rows(sys.stdout, [columns.header()])
        write_rows(sys.stdout, lines())
    if studies:
        _summarise(studies, model.classes, output)
    refuse_unread(problems)


def _stream(model: Model, rows: list[Row], problems: list[str]) -> Iterator[Prediction]:
    for start in range(0, len(rows), _DECODED_AT_ONCE):
        chunk = rows[start : start + _DECODED_AT_ONCE]
        decoded = decode(chunk, model.views, None)
        problems += decoded.problems.values()
        readable = np.setdiff1d(np.arange(len(chunk)), list(decoded.problems))
        yield from predict_decoded(model, chunk, decoded, readable)


def _summarise(studies: dict[str, Counter[str]], classes: list[str], output: Path | None) -> None:
    """Counts, and no verdict: most slices of a patient with a tumour do not show it."""
    for study, counts in studies.items():
        parts = ", ".join(f"{n} {name or 'blank'}" for name, n in counts.most_common())
        log.info("%s: %d slices: %s", study, counts.total(), parts)
    if output:
        header = ["study", "slices", "blank", *(f"n_{name}" for name in classes)]
        rows = [
            [study, counts.total(), *(counts[name] for name in ["", *classes])]
            for study, counts in studies.items()
        ]
        write_csv(output.with_stem(f"{output.stem}_studies"), header, rows)


def _check_output(output: Path, paths: list[str]) -> None:
    runs.protect_runs(output)
    if output.is_dir():
        raise UserError(f"--output={output} is a folder. Give the name of a CSV file.")
    if output.exists() and output.suffix.lower() != ".csv":
        raise UserError(f"--output={output} exists, and is not a CSV file. Choose another name.")
    if output.resolve() in (Path(path).expanduser().resolve() for path in paths):
        raise UserError(f"--output={output} is also an input. Choose another name.")
