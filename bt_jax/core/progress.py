"""Progress bars for long stages."""

import threading
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


class _Bar(tqdm):
    # tqdm's own lock is shared between processes, and starts one more to keep track of it.
    _lock = threading.RLock()


def progress(
    items: Iterable[Any] | None, label: str, *, total: int | None = None, unit: str = "image"
) -> tqdm:
    """A bar with the time remaining. It shows on a terminal only, once a second has passed."""
    return _Bar(items, desc=label, total=total, unit=unit, delay=1, leave=False, disable=None)
