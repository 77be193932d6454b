"""JPEG, PNG, TIFF, BMP, WebP and GIF, through Pillow."""

import sys
import warnings
from collections.abc import Sequence
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, ImageSequence

from bt_jax.data.readers.header import MAX_SLICE_PIXELS, Header, UnreadableError, check_size

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP")
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GREY_MODES = ("L", "I", "F", "I;16", "I;16L", "I;16B", "I;16N")
# Pillow keeps only the high bytes of 16-bit colour. Told the other byte order, it keeps the low.
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}

# `check_size` refuses every image that Pillow would warn of.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def recognises(start: bytes) -> bool:
    return (
        start.startswith((b"\xff\xd8\xff", b"\x89PNG", b"GIF8", *_TIFF))
        or (start.startswith(b"BM") and start[15:18] == b"\0\0\0")
        or (start.startswith(b"RIFF") and start[8:12] == b"WEBP")
    )


def describe(stream: IO[bytes]) -> Header:
    # Only a TIFF can be a stack, so other files need not be parsed twice.
    if not _is_tiff(stream):
        return Header()
    return Header(slices=len(_pages(_open(stream))))


def read(stream: IO[bytes]) -> Sequence[np.ndarray]:
    image = _open(stream)
    slices = []
    for page in _pages(image):
        image.seek(page)
        bits = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, ())
        deep = image.mode not in _GREY_MODES and (";16" in _raw_mode(image) or 16 in bits)
        slices.append(_deep_colour(stream, page) if deep else _pixels(image))
    return slices


def _is_tiff(stream: IO[bytes]) -> bool:
    stream.seek(0)
    return stream.read(4) in _TIFF


def _open(stream: IO[bytes]) -> ImageFile.ImageFile:
    try:
        return Image.open(stream, formats=_FORMATS)
    except Image.UnidentifiedImageError:
        if not _is_tiff(stream):
            raise
        raise UnreadableError(
            "the TIFF is corrupt, or has samples such as 64-bit floats. Save it as 16 or 32 bits"
        ) from None
    except Image.DecompressionBombError:
        raise UnreadableError(
            f"it is over the limit of {MAX_SLICE_PIXELS:,} pixels. Scale it down"
        ) from None


def _pages(image: ImageFile.ImageFile) -> list[int]:
    check_size(1, image.height, image.width)
    if image.format != "TIFF":
        # A camera's JPEG may hold a preview as a second frame.
        if image.format != "MPO" and getattr(image, "is_animated", False):
            raise UnreadableError("it is an animation. Save each frame as a file of its own")
        return [0]
    pages = []
    for page, frame in enumerate(ImageSequence.Iterator(image)):
        check_size(page + 1, frame.height, frame.width)
        is_thumbnail = frame.getexif().get(ExifTags.Base.NewSubfileType, 0) & 1
        if not is_thumbnail:
            pages.append(page)
    return pages or [0]


def _pixels(image: Image.Image) -> np.ndarray:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode in _GREY_MODES:
        # Pillow turns a TIFF whose zero is white the right way round only up to 8 bits.
        zero_is_white = (
            getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0
        )
        pixels = np.asarray(image)
        return pixels.max() - pixels if zero_is_white and image.mode != "L" else pixels
    return np.asarray(image.convert("RGBA" if image.has_transparency_data else "L"))


def _raw_mode(image: ImageFile.ImageFile) -> str:
    if image.format not in ("PNG", "TIFF"):
        return ""
    arguments = image.tile[0].args
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _deep_colour(stream: IO[bytes], page: int) -> np.ndarray:
    def decode(raw_mode: str | None) -> tuple[np.ndarray, str]:
        image = _open(stream)
        image.seek(page)
        stored = _raw_mode(image)
        if raw_mode:
            image.tile = [
                tile._replace(
                    args=(raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode
                )
                for tile in image.tile
            ]
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image), stored

    is_planar = getattr(_open(stream), "tag_v2", {}).get(ExifTags.Base.PlanarConfiguration) == 2
    high, stored = decode(None)
    if stored == "LA;16B":  # It has no other order, but its four bytes can pass for RGBA.
        return decode("RGBA")[0].view(">u2")
    if is_planar or not stored.startswith("RGB"):
        raise UnreadableError("it is 16-bit colour in planes or CMYK. Save it as grey")
    low, _ = decode(stored[:-1] + _OTHER_ORDER[stored[-1]])
    return high.astype(np.uint16) << 8 | low
