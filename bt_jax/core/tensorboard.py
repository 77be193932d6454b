"""Training curves as TensorBoard's event files."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from bt_jax.core.curves import Curve, watching

_SUFFIX = ".bt_jax"


@contextmanager
def writing_curves(folder: Path) -> Iterator[None]:
    """Gives each network that the block trains or reuses a subfolder, with every epoch once."""
    writers: dict[str, Any] = {}
    written: Counter[str] = Counter()

    def write(curve: Curve) -> None:
        for figures in curve.history[written[curve.key] :]:
            if curve.key not in writers:
                name = f"{len(writers) + 1}-{curve.stage.lower().replace(' ', '-')}"
                writers[curve.key] = files.enter_context(closing(_open(folder / name)))
            written[curve.key] += 1
            writers[curve.key].write_event(_event(written[curve.key], figures))
            writers[curve.key].flush()

    with ExitStack() as files, watching(write):
        yield


def _open(folder: Path) -> Any:
    # SummaryWriter writes from a thread, where a full disk would leave the run hanging.
    from tensorboardX.event_file_writer import EventsWriter

    folder.mkdir(parents=True, exist_ok=True)
    for earlier in folder.glob(f"events.*{_SUFFIX}"):  # From before the run was interrupted.
        earlier.unlink()
    return EventsWriter(str(folder.absolute() / "events"), _SUFFIX)


def _event(epoch: int, figures: dict[str, float]) -> Any:
    from tensorboardX.proto.event_pb2 import Event

    values = [{"tag": name, "simple_value": value} for name, value in figures.items()]
    return Event(wall_time=time.time(), step=epoch, summary={"value": values})
