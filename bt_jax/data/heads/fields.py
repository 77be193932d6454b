"""Smooth random fields and soft edges, from which changes to a head are drawn."""

import numpy as np
from PIL import Image
from scipy import ndimage

from bt_jax.data.heads.framing import Plane


def smooth_noise(rng: np.random.Generator, size: int, cells: int) -> Plane:
    """About unit variance, with `cells` bumps along each side."""
    coarse = ndimage.gaussian_filter(rng.standard_normal((cells, cells), np.float32), 0.5)
    smooth = Image.fromarray(coarse / coarse.std()).resize((size, size), Image.Resampling.BICUBIC)
    return np.asarray(smooth)


def paint(canvas: Plane, reach: Plane, value: float | Plane, sharpness: float = 6) -> Plane:
    """Paints `value` where `reach` is under 1, with a soft edge."""
    cover = np.clip(0.5 + sharpness * (1 - reach), 0, 1)
    return canvas + cover * (value - canvas)
