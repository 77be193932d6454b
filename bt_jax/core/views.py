"""A view: an extractor's own preprocessing, the same in training and prediction."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, UInt8
from PIL import Image


@dataclass(frozen=True)
class View:
    """The whole slice, stretched to a square of `size` pixels."""

    size: int

    def apply(self, image: UInt8[np.ndarray, "h w"]) -> UInt8[np.ndarray, "size size"]:
        return _resize(image, self.size, self.size)

    def apply_to_mask(self, mask: Bool[np.ndarray, "h w"]) -> Bool[np.ndarray, "size size"]:
        return _resize(mask.astype(np.float32), self.size, self.size) >= 0.5

    def restore(
        self, heat: Float[np.ndarray, "rows columns"], shape: tuple[int, int]
    ) -> Float[np.ndarray, "h w"]:
        """Carries a map that covers the view back to the pixels of an image of `shape`."""
        return _resize(heat.astype(np.float32), *shape)


THUMBNAIL = View(64)  # For finding copies, and for judging whether a picture is familiar.
Thumbnails = UInt8[np.ndarray, "image 64 64"]


def _resize(image: np.ndarray, height: int, width: int) -> np.ndarray:
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))
