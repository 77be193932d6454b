"""How long each stage took, and on which device."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

log = logging.getLogger(__name__)


@dataclass
class Lap:
    seconds: float = 0.0
    device: str = "cpu"


@dataclass
class Stopwatch:
    laps: dict[str, Lap] = field(default_factory=dict)

    @contextmanager
    def stage(self, name: str) -> Iterator[Lap]:
        """Times the block, which sets the lap's device. Repeats, as in folds, add up."""
        lap, start = self.laps.setdefault(name, Lap()), time.perf_counter()
        yield lap
        seconds = time.perf_counter() - start
        lap.seconds += seconds
        log.info("%s: %.1f s (%s)", name, seconds, lap.device)
