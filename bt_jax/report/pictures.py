"""Explanations as pictures: a heat map over a slice, or bars beside it."""

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image, ImageDraw

_RAMP = np.array([(60, 20, 140), (220, 50, 60), (255, 160, 20), (255, 255, 170)])
_PALETTE = np.stack([np.interp(np.arange(256), np.linspace(0, 255, 4), c) for c in _RAMP.T], 1)
_FOR, _AGAINST = "#1f5fa8", "#b3362b"


def overlay(
    image: UInt8[np.ndarray, "h w"], heat: Float[np.ndarray, "h w"]
) -> UInt8[np.ndarray, "h w 3"]:
    """Where the map is 0 the slice is untouched, so an empty map draws nothing."""
    levels = Image.fromarray((255 * heat.clip(0, 1)).astype(np.uint8))
    opacity = levels.point(lambda level: min(level, 165))
    levels.putpalette(_PALETTE.astype(np.uint8).tobytes())
    slice_in_colour = Image.fromarray(image).convert("RGB")
    return np.asarray(Image.composite(levels.convert("RGB"), slice_in_colour, opacity))


def with_warning(picture: UInt8[np.ndarray, "h w 3"], text: str) -> UInt8[np.ndarray, "h w 3"]:
    """The picture, with a band of text across its top."""
    page = Image.fromarray(picture)
    pen, size = ImageDraw.Draw(page), max(page.width // 14, 6)
    pen.rectangle((0, 0, page.width, 1.5 * size), fill=_AGAINST)
    pen.text((page.width / 2, 0.75 * size), text, fill="white", anchor="mm", font_size=size)
    return np.asarray(page)


def shrunk(pixels: np.ndarray, side: int) -> np.ndarray:
    image = Image.fromarray(pixels)
    image.thumbnail((side, side))
    return np.asarray(image)


def with_bars(
    image: UInt8[np.ndarray, "h w"], bars: list[tuple[str, float]], caption: str
) -> UInt8[np.ndarray, "h w 3"]:
    """The slice, and beside it a bar for each feature: to the right if it favours the class."""
    page = Image.new("RGB", (760, 300), "white")
    page.paste(Image.fromarray(shrunk(image, 280)), (10, 10))
    pen = ImageDraw.Draw(page)
    pen.text((305, 10), caption, fill="black", font_size=13)
    longest = max((abs(weight) for _, weight in bars), default=0) or 1
    for i, (name, weight) in enumerate(bars):
        top, end = 42 + 25 * i, 650 + 95 * weight / longest
        pen.text((305, top), name, fill="black", font_size=12)
        box = (min(650, end), top, max(650, end), top + 15)
        pen.rectangle(box, fill=_FOR if weight > 0 else _AGAINST)
    return np.asarray(page)
