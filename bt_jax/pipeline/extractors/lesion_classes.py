"""Which class a lesion model takes as healthy, and what it tells its users of that."""

from typing import TYPE_CHECKING

import numpy as np

from bt_jax.core.errors import UserError
from bt_jax.core.views import View
from bt_jax.data.class_names import class_key, sounds_healthy

if TYPE_CHECKING:
    from bt_jax.pipeline.study import Study

_NO_CLASS = "-"
_MASK_VIEW = View(128)


def find_healthy(study: "Study", name: str) -> int | None:
    """The class with no lesion: the one called `name`, or else one that sounds healthy."""
    data = study.dataset

    def is_outlined(label: int) -> bool:
        return bool(study.masks(_MASK_VIEW, np.flatnonzero(data.labels == label)).any())

    if name == _NO_CLASS:
        return None
    if name:
        found = [i for i, one in enumerate(data.classes) if class_key(one) == class_key(name)]
    else:
        found = [
            i for i, one in enumerate(data.classes) if sounds_healthy(one) and not is_outlined(i)
        ]
    if len(found) > 1 or (name and not found):
        cause = f"There is no class {name!r}" if name else "More than one class sounds healthy"
        raise UserError(
            f"{cause}. Set --config.lesion.healthy to one of {', '.join(data.classes)}, or to "
            f"{_NO_CLASS} if every class has a lesion."
        )
    return found[0] if found else None


def notes_on(classes: list[str], healthy: int | None, n_outlined: int) -> list[str]:
    return [
        f"The lesion map was learned from the masks of {n_outlined:,} training images."
        if n_outlined
        else "No training image has a mask, so the lesion map is less exact.",
        "Every class was taken to have a lesion. If one is healthy, set lesion.healthy."
        if healthy is None
        else f"The class {classes[healthy]!r} was taken as healthy.",
    ]
