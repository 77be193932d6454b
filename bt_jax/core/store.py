"""The stage store: each result is kept under a key made from all that went into it."""

import hashlib
import importlib.resources
import json
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import platformdirs

from bt_jax.core.atomic import atomic

log = logging.getLogger(__name__)

_CONTENTS = ".contents.json"


def cache_folder() -> Path:
    """Where runs share their stages. It can be deleted at any time."""
    return Path(os.environ.get("BT_JAX_CACHE") or platformdirs.user_cache_dir("bt_jax")).absolute()


def stage_key(*ingredients: Any) -> str:
    """A digest of JSON values and NumPy arrays, nested in any way."""

    def describe(array: np.ndarray) -> list[Any]:
        content = hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()
        return [array.dtype.str, array.shape, content]

    text = json.dumps(ingredients, sort_keys=True, default=describe)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def code_key(*packages: str) -> str:
    """A digest of the source of some of bt_jax's packages, so that an edit outdates stages."""
    root = Path(str(importlib.resources.files("bt_jax")))
    files = sorted(file for package in packages for file in (root / package).rglob("*.py"))
    return stage_key([np.frombuffer(file.read_bytes(), np.uint8) for file in files])


@dataclass(frozen=True)
class Store:
    root: Path

    def folder(self, stage: str, key: str, build: Callable[[Path], None]) -> Path:
        """The stage's folder. If it is missing, `build` is given an empty one to fill."""
        folder = self.root / stage / key
        if self.has(stage, key):
            return folder
        with self.lock(stage, key):
            if self.has(stage, key):
                return folder
            with atomic(folder) as draft:
                draft.mkdir()
                build(draft)
                names = [str(path.relative_to(draft)) for path in draft.rglob("*")]
                (draft / _CONTENTS).write_text(json.dumps(names))
                if not self.has(stage, key):  # Some shared disks lock only within each machine.
                    shutil.rmtree(folder, ignore_errors=True)
        return folder

    @contextmanager
    def lock(self, stage: str, key: str) -> Iterator[None]:
        """Lets one process at a time work on a stage. The system frees a killed holder's lock."""
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.root / "locks" / f"{stage}-{key}")
        try:
            held = lock.acquire(timeout=1)
        except filelock.Timeout:
            log.info("Waiting for another process, which is computing the same %s", stage)
            held = lock.acquire()
        with held:
            yield

    def has(self, stage: str, key: str) -> bool:
        """Whether the stage is whole. Clusters purge old files one by one, and leave folders."""
        folder = self.root / stage / key
        try:
            names = json.loads((folder / _CONTENTS).read_text())
        except FileNotFoundError:
            return False
        return all((folder / name).exists() for name in names)

    def arrays(
        self, stage: str, key: str, compute: Callable[[], dict[str, np.ndarray]]
    ) -> dict[str, np.ndarray]:
        """The stage's named arrays, computed if missing, and mapped read-only from disk."""

        def build(folder: Path) -> None:
            for name, array in compute().items():
                np.save(folder / f"{name}.npy", array, allow_pickle=False)

        files = sorted(self.folder(stage, key, build).glob("*.npy"))
        return {file.stem: np.load(file, mmap_mode="r") for file in files}
