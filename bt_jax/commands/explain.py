"""`explain`: a picture and the raw numbers for each prediction, and an index of them."""

import itertools
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bt_jax import runs
from bt_jax.commands.inputs import open_inputs, refuse_unread
from bt_jax.core.errors import UserError
from bt_jax.core.progress import progress
from bt_jax.core.tables import write_csv
from bt_jax.core.types import Row
from bt_jax.data.readers import Slice, read_slices
from bt_jax.pipeline.model import Explanation, in_chunks
from bt_jax.pipeline.predictions import Columns, Prediction
from bt_jax.report.pictures import overlay, with_bars

_LONGEST_STEM = 50  # Characters. File systems allow 255 bytes.


def run(workdir: Path, paths: list[str], output: Path, method: str, series: str | None) -> None:
    runs.protect_output_folder(output, paths)
    model, found = open_inputs(workdir, paths, series)
    output.mkdir(parents=True, exist_ok=True)
    columns = Columns.of(model, found.rows, has_labels=False)
    problems, stems = list(found.problems), _stems(found.rows)
    waiting: deque[Row] = deque()

    def slices() -> Iterator[Slice]:
        for _, same_file in itertools.groupby(found.rows, lambda row: row.path):
            rows = list(same_file)
            try:
                for row, picture in zip(rows, read_slices(rows), strict=True):
                    waiting.append(row)
                    yield picture
            except UserError as error:
                problems.append(str(error))

    def lines() -> Iterator[list[Any]]:
        for chunk in in_chunks(progress(slices(), "Explaining", total=len(found.rows))):
            for picture, one in zip(chunk, model.explain_slices(chunk, method), strict=True):
                row = waiting.popleft()
                _write(output / stems[row], picture.pixels, one)
                yield [*columns.cells(Prediction.of(row, one)), stems[row]]

    write_csv(output / "explanations.csv", [*columns.header(), "files"], lines())
    print(f"Explanations: {output / 'explanations.csv'}")
    refuse_unread(problems)


def _stems(rows: list[Row]) -> dict[Row, str]:
    """A name for each row's files, which differs from the others' even where case is ignored."""
    stems, taken = {}, set()
    for row in rows:
        stem = Path(row.path).stem[:_LONGEST_STEM]
        stem += "" if row.slice is None else f"_slice{row.slice:03d}"
        candidates = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(2)))
        stems[row] = next(name for name in candidates if name.casefold() not in taken)
        taken.add(stems[row].casefold())
    return stems


def _write(stem: Path, image: np.ndarray, explanation: Explanation) -> None:
    for suffix in ("map.npy", "overlay.png", "features.png", "features.csv"):
        Path(f"{stem}_{suffix}").unlink(missing_ok=True)  # Perhaps another model's.
    if explanation.heat is not None:
        np.save(f"{stem}_map.npy", explanation.heat)
        drawn = overlay(image, explanation.heat)
        Image.fromarray(drawn).save(f"{stem}_overlay.png", compress_level=1)
    if explanation.attributions:
        first = explanation.attributions[0]
        fit = "" if first.r2 is None else f", with a fit of {first.r2:.2f}"
        drawn = with_bars(image, first.top(), f"{first.method} of the {first.voter}{fit}")
        Image.fromarray(drawn).save(f"{stem}_features.png", compress_level=1)
        rows = [
            (one.voter, one.method, one.r2, *item)
            for one in explanation.attributions
            for item in one.weights.items()
        ]
        header = ("model", "method", "r2", "feature", "weight")
        write_csv(Path(f"{stem}_features.csv"), header, rows)
    elif explanation.heat is None:
        raise UserError(
            "This model reads too many features for LIME, and has no XGBoost member for SHAP. "
            "Train it with --config.selection.name=igwo."
        )
