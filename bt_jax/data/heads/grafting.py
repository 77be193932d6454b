"""Puts lesions into healthy heads, so that a scan's style cannot stand in for its diagnosis."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from bt_jax.data.heads.fields import paint, smooth_noise
from bt_jax.data.heads.framing import TISSUE, Box, Plane, depth_in_head


class Head(NamedTuple):
    image: Plane
    mask: Plane  # From 0 to 1.


def graft(host: Plane, donor: Head | None, rng: np.random.Generator) -> Head:
    """`host` with the donor's lesion in it, or with None a drawn one."""
    size = len(host)
    depth = depth_in_head(host)
    grid = len(depth)
    radius = min(np.exp(rng.uniform(np.log(0.05), np.log(0.2))), 0.5 * depth.max() / grid)
    upper = depth[: 3 * grid // 4]  # Below that there is often a neck.
    room = np.argwhere(upper >= min((0.05 + 0.8 * radius) * grid, upper.max()))
    centre = np.asarray(rng.choice(room) + 0.5) / grid * size
    offset = np.indices(host.shape, np.float32) - centre[:, None, None].astype(np.float32)
    reach = np.hypot(*offset) / (radius * size)

    push = rng.uniform(0, 0.7) * np.exp(-0.35 * reach**2)  # A mass moves its neighbours aside.
    brain = Box().cut((depth / 3 - 1.5).clip(0, 1), size)
    image = ndimage.map_coordinates(host, np.indices(host.shape) - offset * push * brain, order=1)
    if rng.random() < 0.7:
        fingers = reach * np.exp(0.25 * smooth_noise(rng, size, 12)) / rng.uniform(1.2, 2)
        swelling = rng.uniform(0.55, 0.95) if rng.random() < 0.6 else rng.uniform(0.2, 0.33)
        image = paint(image, fingers, swelling + 0.25 * (image - TISSUE), rng.uniform(2, 8))
    lesion = (
        _drawn(offset / (radius * size), rng)
        if donor is None
        else _moved(donor, offset, radius, rng)
    )
    image += lesion.mask * (lesion.image - image)
    return Head((host + brain * (image - host)).clip(0, 1).astype(np.float32), lesion.mask * brain)


def _drawn(offset: np.ndarray, rng: np.random.Generator) -> Head:
    """A lumpy oval: solid or mottled, bright or dark, and perhaps with a core."""
    size = offset.shape[1]
    y, x = np.tensordot(_turn(rng), offset, 1)
    reach = np.hypot(y, x) * np.exp(
        rng.uniform(0.03, 0.2) * smooth_noise(rng, size, int(rng.integers(8, 24)))
    )
    mottling = sum(rng.uniform(0, 0.08) * smooth_noise(rng, size, cells) for cells in (14, 40, 110))
    tone = rng.uniform(0.55, 1) if rng.random() < 0.85 else rng.uniform(0.1, 0.28)
    image = np.asarray(tone + mottling)
    if rng.random() < 0.5:
        core = reach * np.exp(0.2 * smooth_noise(rng, size, 28)) / rng.uniform(0.4, 0.85)
        image = paint(image, core, rng.choice([0.15, 0.3, 0.45, 0.95]) + 0.4 * mottling)
    return Head(image, paint(np.zeros_like(reach), reach, 1, rng.uniform(3, 15)))


def _moved(donor: Head, offset: np.ndarray, radius: float, rng: np.random.Generator) -> Head:
    size = len(donor.mask)
    own_radius = np.sqrt(donor.mask.sum() / np.pi)
    scale = np.clip(own_radius / (radius * size), 0.4, 2)
    centre = np.array(ndimage.center_of_mass(donor.mask))[:, None, None]
    source = centre + scale * np.tensordot(_turn(rng), offset, 1)
    image, mask = (ndimage.map_coordinates(plane, source, order=1) for plane in donor)
    image = TISSUE + rng.uniform(1, 1.8) * (image - TISSUE) + rng.uniform(0, 0.2)
    return Head(image, ndimage.gaussian_filter(mask, rng.uniform(1, 2.5)))


def _turn(rng: np.random.Generator) -> np.ndarray:
    """A rotation and a stretch that keep area."""
    angle, stretch = rng.uniform(0, 2 * np.pi), rng.uniform(0.8, 1.25)
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos * stretch, -sin * stretch], [sin / stretch, cos / stretch]], np.float32)
