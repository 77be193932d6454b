"""The pictures that a lesion model looks at: whole heads and close-ups, plain and altered."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, UInt8
from scipy import ndimage

from bt_jax.data.augmentation import Augmentation
from bt_jax.data.heads.framing import Box, Plane, frame_head
from bt_jax.data.heads.grafting import Head, graft
from bt_jax.data.heads.restyling import restyle

CLOSE_UP = 0.45  # Its side, as a share of the head's.
_HEAD_SCALE = 1.5  # Heads are held this much larger than a picture, for the close-ups' sake.


class Look(NamedTuple):
    picture: UInt8[np.ndarray, "size size"]
    mask: Plane  # All 0 if the row is healthy, or its lesion was not outlined.
    row: int
    donor: int  # The row that a grafted lesion came from. Otherwise `row`.
    is_close_up: bool


def frame(image: np.ndarray, size: int) -> tuple[Plane, Box]:
    """The head from which pictures of `size` are taken, and where it was."""
    return frame_head(image, round(_HEAD_SCALE * size))


def picture(head: Plane, box: Box, size: int) -> UInt8[np.ndarray, "size size"]:
    return (255 * box.cut(head, size) + 0.5).clip(0, 255).astype(np.uint8)


@dataclass(frozen=True)
class Looks:
    """A row's looks depend on that row and any donor alone, so folds can share them."""

    pixels: UInt8[np.ndarray, "row side side"]
    masks: Bool[np.ndarray, "row side side"]
    is_healthy: Bool[np.ndarray, " row"]
    size: int
    augmentation: Augmentation
    restyled: float  # The share of altered looks whose contrast is changed.
    grafted: float  # The share of a healthy row's altered looks that get a lesion.
    seed: int

    def draw(self, n_altered: np.ndarray) -> Iterator[Look]:
        """For each row its head, then that mirrored, then as many altered looks as it is given."""
        donors = np.flatnonzero(self.masks.any((1, 2)) & ~self.is_healthy)
        for row, count in enumerate(n_altered):
            head = self._head(row)
            plain = picture(head.image, Box(), self.size)
            yield Look(plain, head.mask, row, row, False)
            yield Look(plain[:, ::-1], head.mask[:, ::-1], row, row, False)
            for copy in range(count):
                yield self._alter(head, row, donors, np.random.default_rng([self.seed, row, copy]))

    def _head(self, row: int) -> Head:
        image, box = frame(self.pixels[row], self.size)
        return Head(image, box.cut(self.masks[row] & ~self.is_healthy[row], len(image)))

    def _alter(self, head: Head, row: int, donors: np.ndarray, rng: np.random.Generator) -> Look:
        donor, is_grafted = row, bool(self.is_healthy[row] and rng.random() < self.grafted)
        is_close_up = bool(head.mask.any() and rng.random() < 0.6)
        if is_grafted:
            lesion = None
            if len(donors) and rng.random() < 0.5:
                offered = self._head(chosen := int(rng.choice(donors)))
                if offered.mask.any():
                    donor, lesion = chosen, offered
            head = graft(head.image, lesion, rng)
        if rng.random() < self.restyled:
            head = head._replace(image=restyle(head.image, rng))
        (matrix,) = self.augmentation.sample(rng, 1, len(head.image))
        image, mask = (
            ndimage.affine_transform(plane, matrix[::-1, 1::-1], matrix[::-1, 2], order=1)
            for plane in head
        )
        box = Box()
        if is_close_up and mask.any():
            y, x = np.array(ndimage.center_of_mass(mask)) / len(mask) + rng.uniform(-0.08, 0.08, 2)
            box = Box.around(x, y, CLOSE_UP * rng.uniform(0.85, 1.15))
        return Look(
            picture(image, box, self.size),
            box.cut(mask, self.size),
            row,
            donor,
            box != Box(),
        )
