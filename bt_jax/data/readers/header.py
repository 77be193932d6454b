"""What a file says of itself before its pixels are read, and the limits checked on that."""

from dataclasses import dataclass, field

MAX_SLICE_PIXELS = 8192 * 8192
MAX_VOLUME_VOXELS = 1024 * 1024 * 512
MAX_SLICES = 10_000
MAX_FILE_BYTES = 4 * 2**30


class UnreadableError(Exception):
    """A cause and remedy, to which the caller adds the file's name."""


class NoImageError(UnreadableError):
    """A file of some other kind, such as a README, rather than a broken image."""


@dataclass(frozen=True)
class Series:
    """Where a DICOM file belongs. All that could identify a person stays out of its repr."""

    number: int | None
    plane: int | None  # The axis that the slices are stacked along: 2 for axial.
    position: float  # Along that axis, in mm.
    instance: int
    uid: str = field(repr=False)
    study_uid: str = field(repr=False)
    description: str = field(repr=False)


@dataclass(frozen=True)
class Header:
    slices: int = 1
    patient: str = field(default="", repr=False)
    label: str = ""  # Only figshare's files carry a label, and with it a mask.
    series: Series | None = None


def check_size(slices: int, height: int, width: int) -> None:
    if min(slices, height, width) < 1:
        raise UnreadableError("its header gives it no pixels. Export it again")
    if height * width > MAX_SLICE_PIXELS:
        raise UnreadableError(
            f"{width} × {height} pixels is over the limit of {MAX_SLICE_PIXELS:,}. Scale it down"
        )
    if slices > MAX_SLICES or slices * height * width > MAX_VOLUME_VOXELS:
        raise UnreadableError(
            f"{width} × {height} × {slices} voxels is over the limit of {MAX_VOLUME_VOXELS:,} "
            f"in {MAX_SLICES:,} slices. Crop or resample it"
        )
