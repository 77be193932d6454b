"""Slices as other hospitals might save them."""

import numpy as np
from PIL import Image

from bt_jax.core.views import Thumbnails
from bt_jax.evaluation.familiarity.layout import ACROSS, DOWN, SIZE, stretched

_IS_HEAD = [level > 40 for level in range(256)]


def varied(thumbnails: Thumbnails, rng: np.random.Generator) -> Thumbnails:
    """Each slice with another contrast, sharpness and framing."""
    return np.stack([_reframed(_recontrasted(one / 255, rng), rng) for one in thumbnails])


def _recontrasted(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    head = image > 0.08
    if not head.any():
        return image
    if rng.random() < 0.1:  # Roughly, with the skull stripped.
        y, x = DOWN - DOWN[head].mean(), ACROSS - ACROSS[head].mean()
        reach = np.hypot(y / (y[head].std() + 0.01), x / (x[head].std() + 0.01))
        image = image * np.clip(12 * (rng.uniform(1.5, 1.7) - reach), 0, 1)
    if rng.random() < 0.3:  # Another sequence orders the tissues in another way.
        knots = [0, 0.06, *_quantile(image[head], [0.15, 0.5, 0.85]), 1]
        image = np.interp(image, knots, [0, 0.04, *rng.uniform(0.15, 1, 4)])
    image = image ** np.exp(rng.uniform(-0.4, 0.6))
    return np.minimum(image, _quantile(image[head], 1 - 0.3 * rng.random() ** 3))


def _reframed(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    picture = Image.fromarray(stretched(image))
    if rng.random() < 0.5:  # Cropped to the head.
        box = picture.point(_IS_HEAD).getbbox()
        picture = picture.crop(box)
    margins = rng.uniform(-0.04, 0.2 if rng.random() < 0.3 else 0.05, 4) * max(picture.size)
    left, top, right, bottom = np.maximum(margins, -0.25 * min(picture.size)).tolist()
    picture = picture.crop((-left, -top, picture.width + right, picture.height + bottom))
    picture = picture.resize((SIZE, SIZE), Image.Resampling.LANCZOS)
    image = np.rot90(np.array(picture), int(rng.integers(4)))
    if rng.random() < 0.2:  # A frame, or a caption.
        for side in np.flatnonzero(rng.random(4) < 0.6).tolist():
            np.rot90(image, side)[: rng.integers(1, 4)] = rng.integers(100, 256)
    if rng.random() < 0.2:
        row, column = rng.choice([2, SIZE - 5]), rng.integers(SIZE - 12)
        image[row : row + 3, column : column + 12] = rng.integers(200, size=(3, 12))
    return stretched(image)


def _quantile(values: np.ndarray, shares: float | list[float]) -> np.ndarray:
    """`np.quantile` spends several times as long on its checks."""
    return np.interp(np.multiply(shares, len(values) - 1), np.arange(len(values)), np.sort(values))
