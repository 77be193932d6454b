"""A few dozen numbers for how a picture is laid out: an outline, what fills it, what lies round."""

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from bt_jax.core.views import THUMBNAIL, Thumbnails

SIZE = THUMBNAIL.size
DOWN, ACROSS = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j].astype(np.float32)
_BATCH = 128  # Images whose floats fit in the cache.
_RADII = np.array([0.2, 0.45, 0.65, 0.8, 0.9, 1, 1.1, 1.25], np.float32)  # 1 is the outline.
_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False, dtype=np.float32)
_FOREGROUND = 0.15  # Of the picture's range.
_CORNER = slice(2, 7)  # Clear of any thin frame.
_BLURS = [
    ndimage.gaussian_filter1d(np.eye(SIZE, dtype=np.float32), sigma, axis=0)
    for sigma in (0.8, 2, 5)
]


def stretched(image: np.ndarray) -> np.ndarray:
    """To its own range, as every slice is when it is read."""
    return ((image - image.min()) * (255 / (np.ptp(image) or 1))).round().astype(np.uint8)


def describe(thumbnails: Thumbnails) -> Float[np.ndarray, "image figure"]:
    starts = range(0, len(thumbnails), _BATCH)
    return np.concatenate([_describe(thumbnails[start : start + _BATCH]) for start in starts])


def _describe(thumbnails: Thumbnails) -> np.ndarray:
    n = len(thumbnails)
    levels = np.sort(thumbnails[:, 1::2, 1::2].reshape(n, -1).astype(np.float32))
    low, high = levels[:, 30, None, None], levels[:, -30, None, None]
    x = ((thumbnails - low) / np.maximum(high - low, 8)).clip(0, 1.5)
    fine, middle, coarse = (blur @ x @ blur.T for blur in _BLURS)
    subject = (fine > _FOREGROUND).astype(np.float32)
    (y0, height), (x0, width) = (_extent(subject.sum(axis)) for axis in (2, 1))

    rows = y0 + height * np.outer(_RADII, np.sin(_ANGLES))
    columns = x0 + width * np.outer(_RADII, np.cos(_ANGLES))
    rows, columns = (np.rint(v).clip(2, SIZE - 3).astype(int) for v in (rows, columns))
    at = (np.arange(n)[:, None, None] * SIZE + rows) * SIZE + columns
    rings = x.take(at)
    down, across = x.take(at + SIZE) - x.take(at - SIZE), x.take(at + 1) - x.take(at - 1)
    outward = down * np.sin(_ANGLES) + across * np.cos(_ANGLES)
    around = down * np.cos(_ANGLES) - across * np.sin(_ANGLES)
    radial, tangential = (_log(np.abs(slope).mean(2)) for slope in (outward, around))
    inside = at[:, :3].reshape(n, -1)
    bands = [x - fine, fine - middle, middle - coarse]
    corners = np.stack(
        [x[:, ::i, ::j][:, _CORNER, _CORNER].reshape(n, -1) for i in (1, -1) for j in (1, -1)], 1
    )
    return np.column_stack(
        [
            np.sqrt(np.sort(rings)[..., [9, 24, 38]]).reshape(n, -1),
            radial,
            radial - tangential,
            outward.mean(2) / np.exp(radial),
            *(_log(np.sort(np.abs(band.take(inside)))[:, [36, 72, 130]]) for band in bands),
            *(_log(np.abs(band).mean((1, 2))) for band in bands),
            np.sort(_log(corners.mean(2))),
            np.sort(_log(corners.std(2))),
            subject.mean((1, 2)),
            subject.sum((1, 2)) / (np.pi * height * width).ravel(),
            np.abs(np.log(height / width)).ravel(),
            np.hypot(y0 - SIZE / 2, x0 - SIZE / 2).ravel(),
        ]
    )


def _extent(profile: Float[np.ndarray, "image 64"]) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the radius of the ellipse that has the same spread along this axis."""
    shares = (profile + 1e-3) / (profile + 1e-3).sum(1, keepdims=True)
    centre = (shares * np.arange(SIZE)).sum(1, keepdims=True)
    spread = np.sqrt((shares * (np.arange(SIZE) - centre) ** 2).sum(1, keepdims=True))
    return centre[..., None], 2 * spread[..., None] + 0.5


def _log(values: np.ndarray) -> np.ndarray:
    return np.log(values + 0.004)  # One grey level, so that what is flat stays finite.
