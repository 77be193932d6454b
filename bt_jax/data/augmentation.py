"""The one sampler of augmentations. Its affine settings mean what they do in Keras."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float


@dataclass(frozen=True)
class Augmentation:
    rotation: float = 0.0  # Degrees, either way.
    shift: float = 0.0  # A share of the side.
    shear: float = 0.0  # Degrees.
    zoom: float = 0.0  # Drawn separately for each axis.
    flip: bool = False  # Left to right, half of the time.
    contrast: float = 0.0  # The log of the power that brightness is raised to, either way.
    # Each image gets a random share of all the ranges. Some are then altered much and many hardly
    # at all, so that a network learns to bear large changes and still fits the images as they are.
    graded: bool = False

    def sample(self, rng: np.random.Generator, n: int, size: int) -> Float[np.ndarray, "n 2 3"]:
        return self.draw(rng, n, size)[0]

    def draw(self, rng: np.random.Generator, n: int, size: int) -> list[np.ndarray]:
        """Each image's matrix and, if contrast varies, its power."""
        strength = rng.random(n) if self.graded else 1
        draws = strength * rng.uniform(-1, 1, (8 if self.contrast else 7, n))
        rotation, shift_x, shift_y, shear, zoom_x, zoom_y, coin, *tones = draws
        matrices = affine_matrices(
            size,
            rotation=self.rotation * rotation,
            shift=self.shift * size * np.stack([shift_x, shift_y], 1),
            shear=self.shear * shear,
            zoom=1 + self.zoom * np.stack([zoom_x, zoom_y], 1),
            flip=self.flip & (coin < 0),
        )
        return [matrices, *(np.exp(self.contrast * tone, dtype=np.float32) for tone in tones)]


def affine_matrices(
    size: int,
    *,
    rotation: Float[np.ndarray, " n"],
    shift: Float[np.ndarray, "n 2"],
    shear: Float[np.ndarray, " n"],
    zoom: Float[np.ndarray, "n 2"],
    flip: np.ndarray,
) -> Float[np.ndarray, "n 2 3"]:
    """Matrices that take an output pixel's (x, y, 1) to the (x, y) that it is read from."""
    turn, lean = np.deg2rad(rotation), np.deg2rad(shear)
    rotate = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    slant = np.array([[np.ones_like(lean), -np.sin(lean)], [np.zeros_like(lean), np.cos(lean)]])
    rotate, slant = np.moveaxis(rotate, 2, 0), np.moveaxis(slant, 2, 0)
    linear = rotate @ slant * zoom[:, None]
    linear[flip, :, 0] *= -1
    centre = np.full((2, 1), (size - 1) / 2)
    offset = centre + rotate @ shift[..., None] - linear @ centre
    return np.concatenate([linear, offset], axis=2).astype(np.float32)
