"""Synthetic heads with lesions, so that everything runs without data or a network.

They imitate contrast-enhanced T1 slices only loosely: a score on them says nothing about MRI.
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, UInt8
from PIL import Image

from bt_jax.core.tables import write_csv
from bt_jax.data.heads.fields import paint, smooth_noise
from bt_jax.data.heads.framing import Plane

CLASSES = ("glioma", "meningioma", "notumor", "pituitary")
SLICES_PER_PATIENT = 4


class Phantom(NamedTuple):
    image: UInt8[np.ndarray, "size size"]
    mask: Bool[np.ndarray, "size size"]
    label: int
    patient: int


def phantoms(n: int, size: int, seed: int) -> Iterator[Phantom]:
    """`n` slices. Consecutive ones share a patient, and patients take the classes in turn."""
    patients = range(-(-n // SLICES_PER_PATIENT))
    return islice((one for patient in patients for one in _scan(patient, size, seed)), n)


def draw_slices(
    n: int, size: int, seed: int
) -> tuple[UInt8[np.ndarray, "n size size"], Int[np.ndarray, " n"]]:
    drawn = list(phantoms(n, size, seed))
    return np.stack([one.image for one in drawn]), np.array([one.label for one in drawn])


def write_phantoms(folder: Path, n: int, size: int = 128, seed: int = 0) -> Path:
    """Writes `images/<class>/`, `masks/` and a manifest of them, whose path it returns."""
    for name in ("masks", *(f"images/{label}" for label in CLASSES)):
        (folder / name).mkdir(parents=True, exist_ok=True)
    rows = []
    for number, one in enumerate(phantoms(n, size, seed)):
        label, name = CLASSES[one.label], f"synthetic_{number:05d}.png"
        Image.fromarray(one.image).save(folder / "images" / label / name, compress_level=1)
        Image.fromarray(one.mask).save(folder / "masks" / name)
        rows.append((f"images/{label}/{name}", label, one.patient, f"masks/{name}"))
    write_csv(folder / "manifest.csv", ("path", "label", "patient", "mask"), rows)
    return folder / "manifest.csv"


def _scan(patient: int, size: int, seed: int) -> Iterator[Phantom]:
    rng = np.random.default_rng([seed, patient])
    label = patient % len(CLASSES)
    head_x, head_y = _head_coordinates(rng, size)
    folds, outline, shading = (smooth_noise(rng, size, cells) for cells in (20, 9, 3))
    tissue, scalp, ventricle_size = rng.uniform([0.28, 0.6, 0.6], [0.42, 0.95, 1.3])
    lesion_x, lesion_y, lesion_radius = _place_lesion(rng, CLASSES[label])
    # Faint lesions, and bright vessels in every class, keep the task from being trivial.
    enhancement = rng.uniform(0.0, 0.6)
    vessel_radius = rng.uniform(0.02, 0.1)

    for depth in np.linspace(-0.7, 0.7, SLICES_PER_PATIENT):
        narrowing = float(1.06 + 0.09 * depth)  # The head tapers toward the crown.
        x, y = narrowing * head_x, narrowing * head_y
        radius = np.hypot(x, y) + 0.012 * outline
        vessel = np.hypot(x - rng.uniform(-0.5, 0.5), y - rng.uniform(-0.6, 0.6))
        brain = tissue + 0.03 * folds + 0.025 * smooth_noise(rng, size, 20)
        ventricles = np.hypot((np.abs(x) - 0.11) / 0.07, (y - 0.1) / 0.26)
        brain = paint(brain, ventricles / (ventricle_size * (1 + 0.4 * depth)), 0.1)
        brain = paint(brain, vessel / vessel_radius, 0.7)
        mask = np.zeros((size, size), bool)
        if lesion_radius:
            section = lesion_radius * np.sqrt(1 - 0.8 * depth**2)
            reach = np.hypot(x - lesion_x, y - lesion_y) / section
            if CLASSES[label] == "glioma":  # A ragged bright ring, with swelling and a dead core.
                reach = reach * (1 + 0.15 * outline)
                brain = paint(brain, reach / 1.5, 0.7 * tissue)
                brain = paint(paint(brain, reach, tissue + enhancement), reach / 0.65, 0.15)
            else:
                brain = paint(brain, reach, tissue + enhancement + 0.02 * folds)
            mask = (reach < 1) & (radius < 0.86)
        head = paint(paint(np.zeros_like(x), radius, scalp, 60), radius / 0.93, 0.08, 60)
        head = paint(head, radius / 0.86, brain, 60) * (1 + 0.06 * shading)
        noisy = np.abs(head + 0.02 * rng.standard_normal(head.shape, np.float32))
        yield Phantom((255 * noisy.clip(0, 1)).astype(np.uint8), mask, label, patient)


def _head_coordinates(rng: np.random.Generator, size: int) -> tuple[Plane, Plane]:
    """Coordinates in which a randomly placed and tilted head is the unit disc."""
    down, across = np.meshgrid(*[np.linspace(-1, 1, size)] * 2, indexing="ij")
    across, down = across - rng.uniform(-0.06, 0.06), down - rng.uniform(-0.06, 0.06)
    tilt, width, height = rng.uniform([-0.2, 0.68, 0.82], [0.2, 0.82, 0.93])
    x = (np.cos(tilt) * across + np.sin(tilt) * down) / width
    y = (np.cos(tilt) * down - np.sin(tilt) * across) / height
    return x.astype(np.float32), y.astype(np.float32)


def _place_lesion(rng: np.random.Generator, kind: str) -> tuple[float, float, float]:
    """Centre and radius: gliomas lie deep, meningiomas at the skull, pituitaries midline."""
    if kind == "notumor":
        return 0.0, 0.0, 0.0
    if kind == "pituitary":
        return rng.uniform(-0.05, 0.05), rng.uniform(-0.35, -0.15), rng.uniform(0.08, 0.19)
    distance = rng.uniform(0.25, 0.55) if kind == "glioma" else rng.uniform(0.6, 0.75)
    angle = rng.uniform(0, 2 * np.pi)
    return distance * np.cos(angle), distance * np.sin(angle), rng.uniform(0.17, 0.32)
