"""Generated pictures that are not slices. Every model learns from the same ones.

Drawing them takes longer than the rest of the check, so their layouts ship in `decoys.npy`. After
a change here or in `layout.py`, run `python -m bt_jax.evaluation.familiarity.decoys` to rewrite it.
"""

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw

from bt_jax.evaluation.familiarity import DECOY_LAYOUTS
from bt_jax.evaluation.familiarity.layout import ACROSS, DOWN, SIZE, describe, stretched

_N_DECOYS = 1200
_FREQUENCIES = np.hypot(np.fft.fftfreq(SIZE)[:, None], np.fft.rfftfreq(SIZE)).clip(1 / SIZE)


def draw_layouts() -> Float[np.ndarray, "decoy figure"]:
    """Clouds, noise and heaps of shapes. Some fill the frame, and some are one object on black."""
    rng = np.random.default_rng(0)
    return describe(np.stack([stretched(_decoy(rng)) for _ in range(_N_DECOYS)]))


def _decoy(rng: np.random.Generator) -> np.ndarray:
    image = _scene(rng)
    if rng.random() < 0.5:
        return image
    y, x = rng.normal(0, 0.08, 2)
    height, width = rng.uniform(0.3, 1.1) * rng.uniform(0.8, 1.1, 2)
    reach = np.hypot((DOWN - y) / height, (ACROSS - x) / width)
    cover = np.clip(0.5 + (1 - reach) * np.exp(rng.uniform(0.5, 3.5)), 0, 1)
    shading = 1 - rng.uniform(0, 0.5) * np.minimum(reach, 1) ** 2
    subject = shading * (1 - rng.uniform(0.05, 1) * image)
    ground = _scene(rng) * rng.uniform(0.05, 0.5) if rng.random() < 0.6 else 0
    return cover * subject + (1 - cover) * ground


def _scene(rng: np.random.Generator) -> np.ndarray:
    image = _cloud(rng, rng.uniform(0, 2.5))
    if rng.random() < 0.6:  # Overlapping shapes of all sizes are statistically like photographs.
        canvas = Image.new("L", (2 * SIZE, 2 * SIZE), int(rng.choice([0, int(rng.integers(256))])))
        pen, n = ImageDraw.Draw(canvas), int(np.exp(rng.uniform(0, 4)))
        centres = rng.uniform(0, 2 * SIZE, (n, 2))
        radii = np.exp(rng.uniform(1, 4, (n, 1)) + rng.uniform(-0.7, 0.7, (n, 2)))
        boxes = np.hstack([centres - radii, centres + radii]).tolist()
        for box, level in zip(boxes, rng.integers(256, size=n).tolist(), strict=True):
            (pen.ellipse if level % 2 else pen.rectangle)(box, fill=level)
        image = np.asarray(canvas.reduce(2)) + 30 * rng.random() ** 2 * image
    image = (stretched(image) / 255) ** np.exp(rng.uniform(-0.7, 1.5))
    if rng.random() < 0.4:  # Deep shadows, which are as black as the air round a head.
        light = _cloud(rng, rng.uniform(1.2, 2.5)) + rng.uniform(-0.3, 1)
        image = image * np.clip(light * rng.uniform(1, 8), 0.03, 1)
    return image


def _cloud(rng: np.random.Generator, smoothness: float) -> np.ndarray:
    white = rng.standard_normal((2, *_FREQUENCIES.shape))
    image = np.fft.irfft2((white[0] + 1j * white[1]) / _FREQUENCIES**smoothness)
    return (image - image.mean()) / image.std()


if __name__ == "__main__":
    np.save(DECOY_LAYOUTS, draw_layouts().astype(np.float32))
