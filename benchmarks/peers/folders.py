"""Class folders as arrays."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image


def read_image(file: Path) -> np.ndarray:
    return np.asarray(Image.open(file).convert("L").resize((128, 128), Image.Resampling.BILINEAR))


def read_classes(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    files = sorted(folder.glob("*/*"))
    with ThreadPoolExecutor() as pool:
        images = np.stack(list(pool.map(read_image, files)))
    return images, np.unique([file.parent.name for file in files], return_inverse=True)[1]
