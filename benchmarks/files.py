"""Phantoms as JPEG files in class folders, as the public collections come."""

from pathlib import Path

from joblib import Parallel, delayed
from PIL import Image

from bt_jax.data.phantoms import CLASSES, phantoms

_BLOCK = 256  # Slices that one process draws at a time.


def write_classes(folder: Path, n: int, size: int, classes: int = 4, seed: int = 0) -> Path:
    """With two `classes`, they are tumour and none. With more than four, kinds are split up."""
    blocks = range(0, n, _BLOCK)
    Parallel(-1 if len(blocks) > 4 else 1)(
        delayed(_write_block)(folder, start, min(_BLOCK, n - start), size, classes, seed)
        for start in blocks
    )
    return folder


def _write_block(folder: Path, start: int, n: int, size: int, classes: int, seed: int) -> None:
    for number, one in enumerate(phantoms(n, size, start + seed), start):
        name = CLASSES[one.label]
        if classes == 2:
            name = "no" if name == "notumor" else "yes"
        elif one.label < classes - len(CLASSES):
            name += "_early" if number % 4 < 2 else "_late"
        (folder / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(one.image).save(folder / name / f"{number}.jpg", quality=90)
