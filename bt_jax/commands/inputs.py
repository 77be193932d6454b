"""What `predict` and `explain` share: a model, and pictures of which some may be unreadable."""

import logging
from pathlib import Path

import bt_jax
from bt_jax.core.errors import UserError
from bt_jax.data.readers.messages import listed
from bt_jax.data.sources import Found, find_rows
from bt_jax.pipeline.model import Model

log = logging.getLogger(__name__)


def open_inputs(workdir: Path, paths: list[str], series: str | None) -> tuple[Model, Found]:
    model = bt_jax.load(workdir)
    for note in model.notes:
        log.warning(note)
    if model.synthetic:
        log.warning("This model was trained on synthetic phantoms, and knows nothing of MRI.")
    found = find_rows(paths, series=series)
    for note in found.notes:
        log.info(note)
    if not found.rows:
        refuse_unread(found.problems or [f"{', '.join(paths)}: no picture was found."])
    return model, found


def warn_of_unfamiliar(count: int) -> None:
    if count:
        log.warning(f"{count:,} picture(s) are unlike the training images, and got no diagnosis.")


def refuse_unread(problems: list[str]) -> None:
    if problems := list(dict.fromkeys(problems)):
        raise UserError(
            f"{len(problems):,} file(s) could not be read:\n{listed(problems, len(problems))}"
        )
