"""Writes that a kill or a full disk leaves either whole or absent."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SCRATCH_PREFIX = ".partial-"


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yields a path at which to make a file or folder, and moves that to `target` on success.

    A file replaces an older one. A folder does not: whoever finished first keeps the name.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=target.parent))
    draft = scratch / target.name
    try:
        yield draft
        try:
            draft.replace(target)
        except OSError:
            if not (draft.is_dir() and target.is_dir()):
                raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
