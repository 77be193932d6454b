"""Progress bars for long stages."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(
    items: Iterable[Any] | None, label: str, *, total: int | None = None, unit: str = "image"
) -> tqdm:
    """A bar with the time remaining. It shows on a terminal only, once a second has passed."""
    return tqdm(items, desc=label, total=total, unit=unit, delay=1, leave=False, disable=None)
