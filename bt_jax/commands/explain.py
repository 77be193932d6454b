"""`explain`: a picture and the raw numbers for each prediction, and an index of them."""

import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bt_jax.commands.inputs import open_inputs, refuse_unread, warn_of_unfamiliar
from bt_jax.commands.outputs import protect_folder
from bt_jax.core.errors import UserError
from bt_jax.core.progress import progress
from bt_jax.core.tables import write_csv
from bt_jax.core.types import Row
from bt_jax.data.chunks import in_chunks
from bt_jax.data.readers import Slice, read_slices
from bt_jax.pipeline.model import Explanation
from bt_jax.pipeline.predictions import Columns, Prediction
from bt_jax.report.pictures import overlay, with_bars, with_warning

_LONGEST_STEM = 50  # Characters. File systems allow 255 bytes.


def run(workdir: Path, paths: list[str], output: Path, method: str, series: str | None) -> None:
    protect_folder(output, ["explanations.csv"], paths, may_replace=True)
    model, found = open_inputs(workdir, paths, series)
    output.mkdir(parents=True, exist_ok=True)
    columns = Columns.of(model, found.rows, has_labels=False)
    problems, stems = list(found.problems), _stems(found.rows)
    waiting: deque[Row] = deque()
    doubts: Counter[str] = Counter()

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
            writes = []
            for picture, one in zip(chunk, model.explain_slices(chunk, method), strict=True):
                made = Prediction.of(waiting.popleft(), one)
                doubts[made.doubt] += 1
                stem = output / stems[made.row]
                writes.append(writers.submit(_write, stem, picture.pixels, one, made.doubt))
                yield [*columns.cells(made), stem.name]
            for write in writes:
                write.result()

    with ThreadPoolExecutor() as writers:  # Compressing the pictures is most of the work.
        write_csv(output / "explanations.csv", [*columns.header(), "files"], lines())
    print(f"Explanations: {output / 'explanations.csv'}")
    warn_of_unfamiliar(doubts["unfamiliar"])
    refuse_unread(problems)


def _stems(rows: list[Row]) -> dict[Row, str]:
    """A name for each row's files, which differs from the others' even where case is ignored."""
    stems, taken = {}, set()
    numbers: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(2))
    for row in rows:
        stem = Path(row.path).stem[:_LONGEST_STEM]
        stem += "" if row.slice is None else f"_slice{row.slice:03d}"
        candidates = itertools.chain([stem], (f"{stem}_{n}" for n in numbers[stem]))
        stems[row] = next(name for name in candidates if name.casefold() not in taken)
        taken.add(stems[row].casefold())
    return stems


def _write(stem: Path, image: np.ndarray, explanation: Explanation, doubt: str) -> None:
    def save(drawn: np.ndarray, suffix: str) -> None:
        drawn = with_warning(drawn, f"{doubt.capitalize()}: no diagnosis") if doubt else drawn
        Image.fromarray(drawn).save(f"{stem}_{suffix}", compress_level=1)

    for suffix in ("map.npy", "overlay.png", "features.png", "features.csv"):
        Path(f"{stem}_{suffix}").unlink(missing_ok=True)  # Perhaps another model's.
    if explanation.heat is not None:
        np.save(f"{stem}_map.npy", explanation.heat)
        save(overlay(image, explanation.heat), "overlay.png")
    if explanation.attributions:
        first = explanation.attributions[0]
        fit = "" if first.r2 is None else f", with a fit of {first.r2:.2f}"
        caption = f"{first.method} of the {first.voter}{fit}"
        save(with_bars(image, [] if doubt else first.top(), caption), "features.png")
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
