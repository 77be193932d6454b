"""What the check learns from: slices as other hospitals might save them, and generated decoys."""

import numpy as np
from PIL import Image, ImageDraw

from bt_jax.core.views import Thumbnails
from bt_jax.evaluation.familiarity.layout import SIZE

_DOWN, _ACROSS = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j].astype(np.float32)
_FREQUENCIES = np.hypot(np.fft.fftfreq(SIZE)[:, None], np.fft.rfftfreq(SIZE)).clip(1 / SIZE)


def varied(thumbnails: Thumbnails, rng: np.random.Generator) -> Thumbnails:
    """Each slice with another contrast, sharpness and framing."""
    return np.stack([_reframed(_recontrasted(one / 255, rng), rng) for one in thumbnails])


def decoys(n: int, rng: np.random.Generator) -> Thumbnails:
    """Clouds, noise and heaps of shapes. Some fill the frame, and some are one object on black."""
    return np.stack([_stretched(_decoy(rng)) for _ in range(n)])


def _recontrasted(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    head = image > 0.08
    if not head.any():
        return image
    if rng.random() < 0.1:  # Roughly, with the skull stripped.
        y, x = _DOWN - _DOWN[head].mean(), _ACROSS - _ACROSS[head].mean()
        reach = np.hypot(y / (y[head].std() + 0.01), x / (x[head].std() + 0.01))
        image = image * np.clip(12 * (rng.uniform(1.5, 1.7) - reach), 0, 1)
    if rng.random() < 0.3:  # Another sequence orders the tissues in another way.
        knots = [0, 0.06, *np.quantile(image[head], [0.15, 0.5, 0.85]), 1]
        image = np.interp(image, knots, [0, 0.04, *rng.uniform(0.15, 1, 4)])
    image = image ** np.exp(rng.uniform(-0.4, 0.6))
    return np.minimum(image, np.quantile(image[head], 1 - 0.3 * rng.random() ** 3))


def _reframed(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    picture = Image.fromarray(_stretched(image))
    if rng.random() < 0.5:  # Cropped to the head.
        box = picture.point(lambda level: level > 40).getbbox()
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
    return _stretched(image)


def _decoy(rng: np.random.Generator) -> np.ndarray:
    image = _scene(rng)
    if rng.random() < 0.5:
        return image
    y, x = rng.normal(0, 0.08, 2)
    height, width = rng.uniform(0.3, 1.1) * rng.uniform(0.8, 1.1, 2)
    reach = np.hypot((_DOWN - y) / height, (_ACROSS - x) / width)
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
    image = (_stretched(image) / 255) ** np.exp(rng.uniform(-0.7, 1.5))
    if rng.random() < 0.4:  # Deep shadows, which are as black as the air round a head.
        light = _cloud(rng, rng.uniform(1.2, 2.5)) + rng.uniform(-0.3, 1)
        image = image * np.clip(light * rng.uniform(1, 8), 0.03, 1)
    return image


def _cloud(rng: np.random.Generator, smoothness: float) -> np.ndarray:
    white = rng.standard_normal((2, *_FREQUENCIES.shape))
    image = np.fft.irfft2((white[0] + 1j * white[1]) / _FREQUENCIES**smoothness)
    return (image - image.mean()) / image.std()


def _stretched(image: np.ndarray) -> np.ndarray:
    """To its own range, as every slice is when it is read."""
    return ((image - image.min()) * (255 / (np.ptp(image) or 1))).round().astype(np.uint8)
