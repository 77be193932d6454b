"""Arrays on disk, through Orbax. They restore as NumPy arrays, so on any kind of device."""

import json
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np

from bt_jax.core.atomic import atomic
from bt_jax.core.process import importing, with_stack_room


def save_arrays(folder: Path, tree: Any) -> None:
    arrays = jax.device_get(_by_name(tree))
    _check_room(folder.parent, sum(array.nbytes for array in arrays.values()))
    try:
        with _checkpointer() as checkpointer:
            checkpointer.save(folder.absolute(), arrays)
    except ValueError as error:  # This is how TensorStore reports a failed write.
        raise OSError(f"Cannot write {folder}: {str(error).partition(' [source')[0]}") from error
    for marker in folder.glob("commit_success.txt"):
        marker.write_text("")  # Orbax puts the folder's path here, and a model must hold none.


def load_arrays(folder: Path, like: Any) -> Any:
    """The saved arrays, in the structure of `like`."""
    with _checkpointer() as checkpointer:
        saved = checkpointer.restore(folder.absolute())
    leaves = [np.asarray(saved[name]) for name in _by_name(like)]
    return jax.tree.unflatten(jax.tree.structure(like), leaves)


class Checkpoints:
    """The last two states of a training, saved after an epoch if `interval` seconds have passed."""

    def __init__(self, folder: Path, interval: float = 0) -> None:
        self.folder, self.interval = folder, interval
        self._last_saved = time.monotonic()

    def restore(self, state: Any) -> tuple[Any, list[dict[str, float]]]:
        """The latest state and its history, or else `state` and no history."""
        saved = self._saved()
        if not saved:
            return state, []
        history = json.loads((saved[-1] / "history.json").read_text())
        return load_arrays(saved[-1] / "state", state), history

    @contextmanager
    def saving(self, state: Any, history: list[dict[str, float]]) -> Iterator[None]:
        """Writes `state` on one core while the block adds its epoch to `history`.

        If the block raises, nothing is kept.
        """
        if time.monotonic() - self._last_saved < self.interval:
            yield
            return
        # Before the write, which then takes over their pages in the system's file cache. On a
        # virtual machine, fresh pages can cost more than all the rest of saving.
        for older in self._saved()[:-1]:
            shutil.rmtree(older)
        folder = self.folder / f"epoch-{len(history) + 1:06d}"
        with atomic(folder) as draft, ThreadPoolExecutor(1) as meanwhile:
            draft.mkdir()
            written = meanwhile.submit(with_stack_room, save_arrays, draft / "state", state)
            yield
            written.result()
            (draft / "history.json").write_text(json.dumps(history))
        self._last_saved = time.monotonic()

    def _saved(self) -> list[Path]:
        return sorted(self.folder.glob("epoch-*"))


def _check_room(folder: Path, n_bytes: int) -> None:
    """Orbax would print a traceback for each array that it could not write."""
    if shutil.disk_usage(folder).free < n_bytes:
        raise OSError(f"{folder} has no room for {n_bytes / 1e6:,.0f} MB")
    with tempfile.TemporaryFile(dir=folder) as trial:
        trial.truncate(n_bytes)  # Fails past a limit on the size of files.


def _by_name(tree: Any) -> dict[str, Any]:
    """Names such as "convs.0.kernel", which do not depend on how Flax wraps its variables."""
    return {
        jax.tree_util.keystr(path, simple=True, separator=".").removesuffix(".value"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _checkpointer() -> Any:
    with importing():
        import orbax.checkpoint as ocp

    # Weights hardly compress, and trying takes longer than writing them.
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_compression=False))
