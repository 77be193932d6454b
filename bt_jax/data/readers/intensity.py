"""From stored values to 8-bit grey, by rules that no format or scale of values can change."""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Shaped, UInt8
from PIL import Image

_LUMA = np.array([0.299, 0.587, 0.114])  # ITU-R 601, as in Pillow.
_GRID = 64  # A slice is judged on at most this many samples a side,
_BLOCKS = 8  # which are averaged in this many blocks a side.
_MIN_FOREGROUND = 0.01
_OUTLIER_SHARE = 0.001
_OUTLIER_RANGE = 8


class Slice(NamedTuple):
    pixels: UInt8[np.ndarray, "h w"]
    blank: bool


def to_grey(pixels: np.ndarray) -> Shaped[np.ndarray, "h w"]:
    """Grey from grey or RGB, with or without alpha. What is transparent becomes background."""
    if pixels.ndim == 2:
        return pixels
    channels = pixels.shape[2]
    if channels < 3:
        grey = pixels[..., 0]
    elif pixels.dtype == np.uint8:
        grey = np.asarray(Image.fromarray(pixels).convert("L"))
    else:
        grey = pixels[..., :3] @ _LUMA
    if channels % 2 == 0 and np.ptp(alpha := pixels[..., -1].astype(np.float32)):
        return grey * (alpha / alpha.max())
    return grey


def to_slice(values: Shaped[np.ndarray, "h w"]) -> Slice:
    """Stretches a slice over 0 to 255 by its own range, and says whether it shows anything."""
    if values.dtype.kind == "c":
        values = np.abs(values)
    low, high = float(values.min()), float(values.max())
    if not np.isfinite(high - low):  # Tools write NaN outside the brain.
        finite = np.isfinite(values)
        return to_slice(np.where(finite, values, values[finite].min() if finite.any() else 0))
    if low == high:
        return Slice(np.zeros(values.shape, np.uint8), blank=True)
    pixels = _stretch(values, low, high)
    sample = _sample(pixels)
    # Outliers can only be at fault where nearly all pixels share a few grey levels.
    if sample.std() < 255 / _OUTLIER_RANGE / 2:
        values = _without_outliers(values, high - low)
        pixels = _stretch(values, float(values.min()), float(values.max()))
        sample = _sample(pixels)
    return Slice(pixels, _is_blank(sample))


def _sample(pixels: np.ndarray) -> np.ndarray:
    rows, columns = map(_sample_points, pixels.shape)
    return pixels.take(rows, 0).take(columns, 1).astype(np.float32)


@functools.cache
def _sample_points(side: int) -> np.ndarray:
    count = min(_GRID, max(side // _BLOCKS, 1) * _BLOCKS)
    return (np.arange(count) * 2 + 1) * side // (2 * count)


def _without_outliers(values: np.ndarray, full_range: float) -> np.ndarray:
    """Clips a few hot or dead pixels that would crush all others into a few grey levels."""
    bottom, top = np.quantile(values.astype(np.float64), [_OUTLIER_SHARE, 1 - _OUTLIER_SHARE])
    usual = top - bottom
    if not 0 < _OUTLIER_RANGE * usual < full_range:
        return values
    kept = values[(values >= bottom - usual) & (values <= top + usual)]
    return values.clip(kept.min(), kept.max())


def _stretch(values: np.ndarray, low: float, high: float) -> np.ndarray:
    def scale(levels: np.ndarray) -> np.ndarray:
        # A little over a half, so that ties round alike whatever units the values came in.
        return ((levels - np.float64(low)) * (255 / (high - low)) + 0.501).astype(np.uint8)

    if values.dtype != np.uint8:
        return np.ascontiguousarray(scale(values))
    if high - low == 255:
        return np.ascontiguousarray(values)
    table = scale(np.arange(256).clip(low, high)).tobytes()
    return np.frombuffer(values.tobytes().translate(table), np.uint8).reshape(values.shape)


def _is_blank(sample: np.ndarray) -> bool:
    """Whether a slice is all but empty, or no part stands out by more than noise would.

    Contrast over noise is about 0.5 for plain noise, and up to 2.1 for noise in a padded field
    of view. Heads come as low as 1.8, but their neighbouring samples are alike.
    """
    height, width = sample.shape
    blocks = sample.reshape(_BLOCKS, height // _BLOCKS, width).sum(1).reshape(_BLOCKS**2, -1).sum(1)
    contrast = float(blocks.max() - blocks.min()) * _BLOCKS**2 / sample.size
    above, below = sample[:-1].ravel(), sample[1:].ravel()
    steps = np.abs(above - below)
    if contrast <= 1.2 * steps.sum() / steps.size:
        return True
    # Padding and stripped background hold no noise, so they must not lower its estimate.
    inside = np.minimum(above, below) > 0
    count = np.count_nonzero(inside)
    if count <= _MIN_FOREGROUND * inside.size:
        return True
    if contrast > 2.5 * (steps @ inside) / count:
        return False
    correlation = 1 - np.mean(steps[inside] ** 2) / (2 * above[inside].var() + 1e-6)
    return bool(correlation < 0.2)
