import io

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from scipy import ndimage


@pytest.fixture(scope="session")
def scan():
    """Draws one patient's slices. Each resembles the next, and is no copy of it."""

    def draw(patient, n_slices=1, size=160):
        rng = np.random.default_rng(patient)
        down, across = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
        width, height, x, y = rng.uniform([0.65, 0.75, -0.05, -0.05], [0.85, 0.9, 0.05, 0.05])
        radius = np.hypot((across - x) / width, (down - y) / height)
        tissue, slices = 0, []
        for _ in range(n_slices):
            fresh = ndimage.gaussian_filter(rng.standard_normal((size, size)), size / 50)
            fresh /= fresh.std()
            tissue = 0.72 * tissue + 0.69 * fresh if slices else fresh
            head = np.where(radius < 0.92, 110 + 45 * tissue, 200) * (radius < 1)
            slices.append(head.clip(0, 255).astype(np.uint8))
        return slices

    return draw


def recompress(image, quality):
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=quality)
    return Image.open(encoded)


def brighten(image, factor):
    return ImageEnhance.Brightness(image).enhance(factor)


EDITS = {
    "jpeg 5": lambda image: recompress(image, 5),
    "stretched": lambda image: recompress(image.resize((96, 200)), 30),
    "nearest": lambda image: image.resize((100, 130), Image.Resampling.NEAREST),
    "48 pixels": lambda image: image.resize((48, 48)),
    "brighter": lambda image: brighten(image, 1.6),
    "darker": lambda image: brighten(image, 0.5),
    "lifted": lambda image: image.point(lambda grey: min(255, grey + 60)),
    "gamma 0.5": lambda image: image.point(lambda grey: 255 * (grey / 255) ** 0.5),
    "gamma 1.8": lambda image: image.point(lambda grey: 255 * (grey / 255) ** 1.8),
    "all at once": lambda image: recompress(brighten(image.resize((150, 110)), 1.4), 15),
}


@pytest.fixture(params=EDITS)
def edit(request):
    return lambda pixels: np.asarray(EDITS[request.param](Image.fromarray(pixels)))
