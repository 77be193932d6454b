"""Crops a slice to its head and evens out its tone, so that framing says nothing of its source."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, UInt8
from PIL import Image
from scipy import ndimage

_THUMBNAIL = 96
_FLAT = 0.02  # A line whose deviation is under this share of the image's range is a margin.
TISSUE = 0.4  # The grey of brain, once its tone is even.

Plane = Float[np.ndarray, "size size"]


class Box(NamedTuple):
    """Edges, as shares of an image's width and height."""

    left: float = 0
    top: float = 0
    right: float = 1
    bottom: float = 1

    def cut(self, image: np.ndarray, size: int) -> Plane:
        height, width = image.shape
        box = (self.left * width, self.top * height, self.right * width, self.bottom * height)
        picture = Image.fromarray(image.astype(np.float32))
        return np.asarray(picture.resize((size, size), Image.Resampling.BILINEAR, box))

    def paste(self, plane: Plane, size: int) -> Plane:
        """The inverse of `cut`: a square of `size`, with `plane` in the box and 0 around it."""
        left, top, right, bottom = (round(edge * size) for edge in self)
        canvas = Image.new("F", (size, size))
        shape = (max(right - left, 1), max(bottom - top, 1))
        picture = Image.fromarray(plane.astype(np.float32))
        canvas.paste(picture.resize(shape, Image.Resampling.BICUBIC), (left, top))
        return np.asarray(canvas)

    @classmethod
    def around(cls, x: float, y: float, side: float) -> "Box":
        """A square centred as near to (x, y) as it can be within the image."""
        left, top = (float(np.clip(centre - side / 2, 0, 1 - side)) for centre in (x, y))
        return cls(left, top, min(left + side, 1), min(top + side, 1))


def frame_head(image: UInt8[np.ndarray, "h w"], size: int) -> tuple[Plane, Box]:
    """The head, stretched to a square and running from 0 to 1, and where it was."""
    box = _find_head(Box().cut(image, _THUMBNAIL))
    return even_tone(box.cut(image, size)), box


def even_tone(head: Plane) -> Plane:
    """Stretches the range, and bends it until the middle of the head has a standard grey."""
    sample = head[::3, ::3]
    low, high = np.percentile(sample, [2, 99.7]).tolist()
    span, quarter = max(high - low, 1e-3), len(sample) // 4
    median = (np.median(sample[quarter:-quarter, quarter:-quarter]) - low) / span
    gamma = np.log(TISSUE) / np.log(np.clip(median, 0.2, 0.6))
    return ((head - low) / span).clip(0, 1) ** np.float32(gamma)


def depth_in_head(head: Plane) -> Plane:
    """Each place's distance from the outside, in the cells of a coarse grid over `head`."""
    inside = np.pad(_silhouette(Box().cut(head, _THUMBNAIL)), 1)
    return ndimage.distance_transform_edt(inside)[1:-1, 1:-1]


def _silhouette(image: Plane) -> Bool[np.ndarray, "size size"]:
    """The head, filled in, without the lettering and thin frames around it."""
    low, high = np.percentile(image, [5, 97])
    solid = ndimage.binary_opening(image > low + 0.15 * (high - low), iterations=1)
    solid = ndimage.binary_fill_holes(ndimage.binary_closing(np.pad(solid, 2), iterations=2))
    parts, n_parts = ndimage.label(solid[2:-2, 2:-2])
    if not n_parts:
        return np.ones(image.shape, bool)
    sizes = np.bincount(parts.ravel())[1:]
    return np.isin(parts, 1 + np.flatnonzero(sizes >= 0.2 * sizes.max()))


def _find_head(thumbnail: Plane) -> Box:
    # Margins of any colour go first, or a white one would pass for the head.
    top, bottom, left, right = 0, _THUMBNAIL, 0, _THUMBNAIL
    for _ in range(3):
        inner = thumbnail[top:bottom, left:right]
        rows, columns = (
            np.flatnonzero(inner.std(axis) > _FLAT * np.ptp(thumbnail)) for axis in (1, 0)
        )
        if min(len(rows), len(columns)) < 8:
            break
        top, bottom = top + rows[0], top + rows[-1] + 1
        left, right = left + columns[0], left + columns[-1] + 1
    y, x = np.nonzero(_silhouette(thumbnail[top:bottom, left:right]))
    edges = np.array([left + x.min(), top + y.min(), left + x.max() + 1, top + y.max() + 1])
    return Box(*(edges / _THUMBNAIL).tolist())
