"""`predict`: a row of probabilities for each picture, and a summary of each volume or series."""

import logging
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bt_jax.commands.inputs import open_inputs, refuse_unread, warn_of_unfamiliar
from bt_jax.commands.outputs import protect_files
from bt_jax.core.progress import progress
from bt_jax.core.tables import write_csv, write_rows
from bt_jax.core.types import Row
from bt_jax.data.decoding import decode
from bt_jax.pipeline.model import Model
from bt_jax.pipeline.predictions import Columns, Prediction, assess_decoded
from bt_jax.pipeline.trust import DOUBTS

log = logging.getLogger(__name__)

_DECODED_AT_ONCE = 4096


def run(workdir: Path, paths: list[str], output: Path | None, series: str | None) -> None:
    if output:
        files = [output, _studies_file(output)]
        protect_files(output, files, paths, may_replace=output.suffix.lower() == ".csv")
    model, found = open_inputs(workdir, paths, series)
    columns = Columns.of(model, found.rows, has_labels=False)
    problems, study_of = list(found.problems), dict(zip(found.rows, found.studies, strict=True))
    studies: dict[str, Counter[str]] = defaultdict(Counter)
    doubts: Counter[str] = Counter()

    def lines() -> Iterator[list[Any]]:
        predictions = _stream(model, found.rows, problems)
        for prediction in progress(predictions, "Predicting", total=len(found.rows)):
            cells = columns.cells(prediction)
            doubts[prediction.doubt] += 1
            if study := study_of[prediction.row]:
                studies[study][prediction.doubt or f"n_{cells[1]}"] += 1
            yield cells

    if output:
        write_csv(output, columns.header(), lines())
    else:
        write_rows(sys.stdout, [columns.header()])
        write_rows(sys.stdout, lines())
    if studies:
        _summarise(studies, model.classes, output)
    warn_of_unfamiliar(doubts["unfamiliar"])
    refuse_unread(problems)


def _stream(model: Model, rows: list[Row], problems: list[str]) -> Iterator[Prediction]:
    for start in range(0, len(rows), _DECODED_AT_ONCE):
        chunk = rows[start : start + _DECODED_AT_ONCE]
        decoded = decode(chunk, model.views, None)
        problems += decoded.problems.values()
        readable = np.setdiff1d(np.arange(len(chunk)), list(decoded.problems))
        for i, explanation in assess_decoded(model, decoded, readable):
            yield Prediction.of(chunk[i], explanation)


def _summarise(studies: dict[str, Counter[str]], classes: list[str], output: Path | None) -> None:
    """Counts, and no verdict: most slices of a patient with a tumour do not show it."""
    for study, counts in studies.items():
        parts = ", ".join(f"{n} {name.removeprefix('n_')}" for name, n in counts.most_common())
        log.info("%s: %d slices: %s", study, counts.total(), parts)
    if output:
        kinds = [*DOUBTS, *(f"n_{name}" for name in classes)]
        rows = [
            [study, counts.total(), *(counts[kind] for kind in kinds)]
            for study, counts in studies.items()
        ]
        write_csv(_studies_file(output), ["study", "slices", *kinds], rows)


def _studies_file(output: Path) -> Path:
    return output.parent / f"{output.stem}_studies{output.suffix}"
