"""Lets a caller follow, or end, any training that happens further down."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Curve(NamedTuple):
    """One network's training, so far."""

    stage: str
    key: str  # In the stage store, and the name of its checkpoints' folder.
    epochs: int  # As planned.
    history: list[dict[str, float]]


Watcher = Callable[[Curve], None]

_watchers: ContextVar[tuple[Watcher, ...]] = ContextVar("watchers", default=())


@contextmanager
def watching(*watchers: Watcher) -> Iterator[None]:
    """Within the block, each watcher is called in turn, and may raise to end the training.

    The calls come before a training starts, after each epoch, and once more with the whole
    history. A network found in the store gives only the last.
    """
    token = _watchers.set((*_watchers.get(), *watchers))
    try:
        yield
    finally:
        _watchers.reset(token)


def announce(curve: Curve) -> None:
    for watcher in _watchers.get():
        watcher(curve)
