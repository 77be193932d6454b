"""From stored values to 8-bit grey, by rules that no format or scale of values can change."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Shaped, UInt8
from PIL import Image

_LUMA = np.array([0.299, 0.587, 0.114])  # ITU-R 601, as in Pillow.
_GRID = 64  # A slice is judged on this many samples a side, in blocks of 8 × 8.
_MIN_CONTRAST_TO_NOISE = 3.0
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
    sample = _sample(values)
    if high - low > _OUTLIER_RANGE * _spread(sample):
        values = _without_outliers(values, high - low)
        low, high = float(values.min()), float(values.max())
        sample = _sample(values)
    return Slice(_stretch(values, low, high), _is_blank(sample, low))


def _sample(values: np.ndarray) -> np.ndarray:
    rows, columns = ((np.arange(_GRID) * 2 + 1) * side // (2 * _GRID) for side in values.shape)
    return values.take(rows, 0).take(columns, 1).astype(np.float64)


def _spread(sample: np.ndarray) -> float:
    """A cheap bound from below on the range without outliers."""
    return float(sample.std()) * 2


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


def _is_blank(sample: np.ndarray, low: float) -> bool:
    """Whether no part of the slice stands out from the rest by more than noise would."""
    contrast = np.ptp(sample.reshape(8, 8, 8, 8).sum(axis=1).sum(axis=2)) / 64
    # Padding and stripped background hold no noise, so they must not lower its estimate.
    inside = sample > low
    steps = np.abs(sample[1:] - sample[:-1])[inside[1:] & inside[:-1]]
    if steps.size < 16:
        return True
    return bool(contrast <= _MIN_CONTRAST_TO_NOISE * steps.mean())
