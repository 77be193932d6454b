"""NIfTI-1 and NIfTI-2 volumes, through nibabel, as axial slices from the bottom up."""

import gzip
import math
from collections.abc import Sequence
from typing import IO, Any, cast

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from bt_jax.data.readers.header import Header, NoImageError, UnreadableError, check_size
from bt_jax.data.readers.orientation import AXIAL, normal_of, upright

_GZIP = b"\x1f\x8b"


def recognises(start: bytes) -> bool:
    return start.startswith(_GZIP) or _version(start) is not None


def describe(stream: IO[bytes]) -> Header:
    _, shape, axis, _ = _geometry(_unzipped(stream))
    return Header(slices=shape[axis])


def read(stream: IO[bytes]) -> Sequence[np.ndarray]:
    stream = _unzipped(stream)
    header, shape, axis, directions = _geometry(stream)
    volume = header.data_from_fileobj(stream)
    stream.read(1)  # gzip verifies its checksum only on reaching the end.
    volume = np.asarray(volume).reshape(shape)
    if volume.dtype.names:
        volume = structured_to_unstructured(volume)
    in_plane = np.delete(directions, axis, axis=0)
    step = 1 if directions[axis] @ normal_of(in_plane)[1] >= 0 else -1
    return [upright(pixels, in_plane) for pixels in np.moveaxis(volume, axis, 0)[::step]]


def _version(start: bytes) -> int | None:
    return 1 if start[344:348] == b"n+1\0" else 2 if start[4:8] == b"n+2\0" else None


def _unzipped(stream: IO[bytes]) -> IO[bytes]:
    is_zipped = stream.read(2) == _GZIP
    stream.seek(0)
    return cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if is_zipped else stream


def _geometry(stream: IO[bytes]) -> tuple[Any, tuple[int, ...], int, np.ndarray]:
    """The header, the shape, the axis to slice along, and the direction of each axis."""
    import nibabel

    start = stream.read(540)
    version = _version(start)
    if version is None:
        raise NoImageError("it is compressed, but is no NIfTI volume. Unpack it first")
    kind = nibabel.Nifti1Header if version == 1 else nibabel.Nifti2Header
    header = kind(start[: kind.sizeof_hdr], check=False)
    shape = (*map(int, header.get_data_shape()), 1, 1)
    if (count := math.prod(shape[3:])) != 1:
        raise UnreadableError(f"it holds {count} volumes. Save the one to use as a 3D file")
    shape = shape[:3]
    directions = np.zeros((3, 3))
    for axis, (world, sign) in enumerate(nibabel.io_orientation(header.get_best_affine())):
        if np.isnan(world):
            raise UnreadableError("its header gives no usable orientation. Convert it again")
        directions[axis, int(world)] = sign
    directions *= [-1, -1, 1]  # NIfTI's x and y run the other way from DICOM's.
    # A single slice stays in its own plane.
    axis = shape.index(1) if 1 in shape else int(np.abs(directions[:, AXIAL]).argmax())
    check_size(shape[axis], *(side for n, side in enumerate(shape) if n != axis))
    return header, shape, axis, directions
