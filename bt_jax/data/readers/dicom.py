"""DICOM files of one frame or many, through pydicom."""

import functools
import warnings
from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from bt_jax.data.readers.header import Header, NoImageError, Series, UnreadableError, check_size
from bt_jax.data.readers.orientation import normal_of, upright


def recognises(start: bytes) -> bool:
    # Old files have no preamble, and begin with an element of group 2 or 8.
    return start[128:132] == b"DICM" or (start[:2] in (b"\2\0", b"\x08\0") and start[3:4] == b"\0")


def describe(stream: IO[bytes]) -> Header:
    dataset = _parse(stream, pixels=False)
    plane, position = _place(dataset, 0)
    number = dataset.get("SeriesNumber")
    series = Series(
        number=int(number) if isinstance(number, int) else None,
        plane=plane,
        position=position,
        instance=int(dataset.get("InstanceNumber") or 0),
        uid=str(dataset.get("SeriesInstanceUID") or ""),
        study_uid=str(dataset.get("StudyInstanceUID") or ""),
        description=str(dataset.get("SeriesDescription") or ""),
    )
    patient = str(dataset.get("PatientID") or "").strip()
    return Header(slices=_frames(dataset), patient=patient, series=series)


def read(stream: IO[bytes]) -> Sequence[np.ndarray]:
    dataset = _parse(stream, pixels=True)
    count = _frames(dataset)
    try:
        frames = dataset.pixel_array if count > 1 else dataset.pixel_array[None]
    except RuntimeError:  # No plug-in could decode it.
        raise UnreadableError(
            f"its {dataset.file_meta.TransferSyntaxUID.name} data is corrupt, or of a kind that "
            "has no decoder here. Export it uncompressed"
        ) from None
    order = sorted(range(count), key=lambda frame: _place(dataset, frame)[1])
    return [_displayed(dataset, frame, frames[frame]) for frame in order]


@functools.cache
def _quiet_pydicom() -> Any:
    """Its warnings about invalid values quote them, and they may be names or birth dates."""
    import pydicom

    pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
    pydicom.config.logger.disabled = True
    warnings.filterwarnings("ignore", module="pydicom")
    return pydicom


def _parse(stream: IO[bytes], *, pixels: bool) -> Any:
    pydicom = _quiet_pydicom()
    dataset = pydicom.dcmread(stream, force=True, stop_before_pixels=not pixels)
    if "Rows" not in dataset:
        kind = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
        if kind and "Image Storage" not in kind.name:
            raise NoImageError("it is a DICOM index or report, with no image. Give the images")
        raise EOFError
    check_size(_frames(dataset), dataset.Rows, dataset.Columns)
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit, _ = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = (
            pydicom.uid.ImplicitVRLittleEndian
            if is_implicit
            else pydicom.uid.ExplicitVRLittleEndian
        )
    return dataset


def _frames(dataset: Any) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def _of_frame(dataset: Any, frame: int, group: str) -> Any:
    """Where a frame's values stand: enhanced files keep them for each frame, or for all."""
    for name, index in (
        ("PerFrameFunctionalGroupsSequence", frame),
        ("SharedFunctionalGroupsSequence", 0),
    ):
        items = dataset.get(name) or ()
        if index < len(items) and items[index].get(group):
            return items[index].get(group)[0]
    return dataset


def _directions(dataset: Any, frame: int) -> np.ndarray | None:
    """The directions of the frame's first and second array axes."""
    cosines = _of_frame(dataset, frame, "PlaneOrientationSequence").get("ImageOrientationPatient")
    if not cosines or np.size(cosines) != 6:
        return None
    directions = np.array(cosines, float).reshape(2, 3)[::-1]
    return directions if np.cross(*directions).any() else None


def _place(dataset: Any, frame: int) -> tuple[int | None, float]:
    directions = _directions(dataset, frame)
    plane, normal = (None, None) if directions is None else normal_of(directions)
    corner = _of_frame(dataset, frame, "PlanePositionSequence").get("ImagePositionPatient")
    if normal is None or not corner or np.size(corner) != 3:
        return plane, float(dataset.get("SliceLocation") or 0)
    return plane, float(np.array(corner, float) @ normal)


def _displayed(dataset: Any, frame: int, stored: np.ndarray) -> np.ndarray:
    from pydicom.pixels import apply_color_lut, apply_modality_lut

    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        pixels = apply_color_lut(stored, dataset)
    elif stored.ndim == 3:
        pixels = stored
    else:
        scaling = _of_frame(dataset, frame, "PixelValueTransformationSequence")
        pixels = apply_modality_lut(stored, scaling)
        if dataset.PhotometricInterpretation == "MONOCHROME1":
            pixels = float(pixels.max()) - pixels.astype(np.float64)
        padding = dataset.get("PixelPaddingValue")
        # Padding far below the data would take most of the grey levels. Zero is also air.
        if isinstance(padding, int) and padding and not (padded := stored == padding).all():
            pixels = np.where(padded, pixels[~padded].min(), pixels)
    directions = _directions(dataset, frame)
    return pixels if directions is None else upright(pixels, directions)
