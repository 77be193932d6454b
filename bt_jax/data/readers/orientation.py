"""Radiological orientation, in DICOM's axes: x to the patient's left, y to the back, z up."""

import numpy as np
from jaxtyping import Float

AXIAL = 2

# For each plane, the directions in which a screen's rows go down and its columns go right.
_SCREEN = np.array(
    [
        [[0, 0, -1], [0, 1, 0]],  # Sagittal: the face on the left.
        [[0, 0, -1], [1, 0, 0]],  # Coronal: the patient's right on the left.
        [[0, 1, 0], [1, 0, 0]],  # Axial: the front at the top, the patient's right on the left.
    ]
)


def normal_of(directions: Float[np.ndarray, "2 3"]) -> tuple[int, Float[np.ndarray, " 3"]]:
    """The plane nearest to a slice's two axes, and the normal along which slices are numbered."""
    normal = np.cross(*directions)
    plane = int(np.abs(normal).argmax())
    return plane, normal * np.sign(normal[plane])


def upright(pixels: np.ndarray, directions: Float[np.ndarray, "2 3"]) -> np.ndarray:
    """Turns a slice whose first two axes run along `directions`. Nothing is resampled."""
    agreement = directions @ _SCREEN[normal_of(directions)[0]].T
    if np.abs(agreement[::-1]).trace() > np.abs(agreement).trace():
        pixels, agreement = pixels.swapaxes(0, 1), agreement[::-1]
    down, right = np.where(agreement.diagonal() < 0, -1, 1)
    return pixels[::down, ::right]
