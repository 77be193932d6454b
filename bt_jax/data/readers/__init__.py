"""One reader for every format. A file's content decides its format, never its name."""

import errno
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import IO

import numpy as np
from jaxtyping import Bool

from bt_jax.core.errors import UserError
from bt_jax.core.types import Row
from bt_jax.data.readers import dicom, matlab, nifti, pictures
from bt_jax.data.readers.files import open_file
from bt_jax.data.readers.header import Header, NoImageError, UnreadableError, check_size
from bt_jax.data.readers.intensity import Slice, to_grey, to_slice

__all__ = ["OtherFileError", "Slice", "from_array", "read_header", "read_mask", "read_slices"]

# DICOM comes first, because its preamble may be a TIFF header.
_FORMATS = {dicom: "DICOM", pictures: "image", nifti: "NIfTI", matlab: "MATLAB"}
_IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif"),
    *(".dcm", ".dicom", ".ima", ".nii", ".nii.gz"),
    # Not read, but images all the same, so leaving them out takes the user's consent.
    *(".heic", ".avif", ".jp2", ".pgm", ".img", ".mha", ".mhd", ".nrrd", ".mgz", ".mnc"),
)


class OtherFileError(UserError):
    """The file is no image and does not claim to be one."""


def read_header(path: str) -> Header:
    with _opened(path) as (reader, stream):
        return reader.describe(stream)


def read_slices(rows: Iterable[Row]) -> Iterator[Slice]:
    """Each row at full size, upright and in 8-bit grey. A run of rows opens its file once."""
    for path, run in itertools.groupby(rows, lambda row: row.path):
        stack = read_stack(path)
        for row in run:
            yield slice_of(stack, row)


def read_mask(row: Row) -> Bool[np.ndarray, "h w"]:
    return mask_of(read_stack(row.path, masks=True), row)


def check_mask_size(row: Row, shape: Sequence[int], image_shape: Sequence[int]) -> None:
    if tuple(shape) != tuple(image_shape):
        raise UserError(
            f"{row.path}: the mask is {shape[1]} × {shape[0]} pixels and its image "
            f"{image_shape[1]} × {image_shape[0]}. Save both at one size."
        )


def from_array(array: np.ndarray) -> Slice:
    """A slice from [h, w] or [h, w, channels] of any numeric type, taken to be upright."""
    array = np.asarray(array)
    is_image = array.ndim == 2 or (array.ndim == 3 and 1 <= array.shape[2] <= 4)
    if not is_image or array.dtype.kind in "OSUMm" or array.dtype.names:
        raise UserError(
            f"Cannot read an array of {array.dtype} with shape {array.shape} as an image. "
            "Give numbers as [height, width], or [height, width, channels] with 1 to 4 channels."
        )
    with explained("the array"):
        check_size(1, *array.shape[:2])
    return to_slice(to_grey(array))


def file_digest(path: str) -> str:
    """A digest of a file's bytes, or nothing if they cannot be read."""
    try:
        with explained(path), open_file(path) as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
    except UserError:
        return ""


def read_stack(path: str, *, masks: bool = False) -> Sequence[np.ndarray]:
    """All slices of a file, upright, with the values that it stores."""
    with _opened(path) as (reader, stream):
        return (
            matlab.read(stream, "tumorMask") if masks and reader is matlab else reader.read(stream)
        )


def slice_of(stack: Sequence[np.ndarray], row: Row) -> Slice:
    return to_slice(_pick(stack, row))


def mask_of(stack: Sequence[np.ndarray], row: Row) -> Bool[np.ndarray, "h w"]:
    values = np.nan_to_num(_pick(stack, row))
    # JPEG and smoothing leave a faint halo round a 0/255 or 0/1 mask. Label maps have few values.
    is_smooth = len(np.unique(values[values > 0])) > 16
    return values > (values.max() / 2 if is_smooth else 0)


@contextmanager
def explained(path: str, kind: str = "") -> Iterator[None]:
    """Turns whatever goes wrong in reading into a message with the file, cause and remedy."""
    try:
        yield
    except UnreadableError as error:
        is_other = isinstance(error, NoImageError) and not path.lower().endswith(_IMAGE_SUFFIXES)
        raise (OtherFileError if is_other else UserError)(f"{path}: {error}.") from None
    except (UserError, MemoryError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror and error.errno != errno.EINVAL:
            raise UserError(
                f"{error.filename or path}: {error.strerror}. Check the path."
            ) from None
        # Decoders raise errors of every type, and their words may quote a patient's details.
        raise UserError(
            f"{path}: the {kind or 'compressed'} data is corrupt or truncated. Replace the file."
        ) from None


@contextmanager
def _opened(path: str) -> Iterator[tuple[ModuleType, IO[bytes]]]:
    with explained(path), open_file(path) as stream:
        start = stream.read(516)
        stream.seek(0)
        reader = next((reader for reader in _FORMATS if reader.recognises(start)), None)
        if reader is None:
            raise NoImageError(
                "it is not a JPEG, PNG, TIFF, BMP, WebP, DICOM, NIfTI or figshare file. "
                "Replace or convert it"
                if start
                else "the file is empty. Replace it"
            )
        with explained(path, _FORMATS[reader]):
            yield reader, stream


def _pick(stack: Sequence[np.ndarray], row: Row) -> np.ndarray:
    if len(stack) == 1:  # Its number, if any, is its place in a series of files.
        return to_grey(stack[0])
    if row.slice is None or not 0 <= row.slice < len(stack):
        raise UserError(f"{row.path}: it has slices 0 to {len(stack) - 1}. Choose one of them.")
    return to_grey(stack[row.slice])
