"""Manifests that give a collection the patients and masks of the images that it copies."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bt_jax.core.progress import progress
from bt_jax.core.tables import write_row_table
from bt_jax.core.types import Row
from bt_jax.data import signatures
from bt_jax.data.audit.pool import Collection, Pool
from bt_jax.data.copies import find_relatives
from bt_jax.data.readers import read_mask

STEM = "inherited"

_Masks = dict[int, tuple[Row, int]]  # For a row of a collection: a mask, and the turn it needs.


def write_inherited(pool: Pool, output: Path) -> dict[str, str]:
    """Writes a manifest for each collection that gains from another, and describes each."""
    written: dict[str, str] = {}
    for collection in pool.collections if len(pool.collections) > 1 else []:
        patients = pool.patients[collection.span]
        n_patients = np.sum((patients >= 0) & (pool.own_patients[collection.span] < 0))
        inherited = _inherited_masks(pool, collection)
        if not (n_patients or inherited):
            continue
        stem = f"{STEM}_{len(written) + 1}" if written else STEM
        own = {row: (mask, 0) for row, mask in enumerate(collection.dataset.masks or []) if mask}
        masks = _write_masks(
            own | inherited, pool.shapes[collection.span], output / f"{stem}_masks"
        )
        _write_manifest(collection, patients, masks, output / f"{stem}.csv")
        written[f"{stem}.csv"] = (
            f"A manifest of {collection.name}, in which {n_patients:,} images inherit a patient "
            f"and {len(inherited):,} a mask."
        )
    return written


def _inherited_masks(pool: Pool, collection: Collection) -> _Masks:
    masks = [
        mask
        for dataset in (each.dataset for each in pool.collections)
        for mask in dataset.masks or [None] * len(dataset.rows)
    ]
    has_mask, picture = np.array([mask is not None for mask in masks]), pool.groups.picture
    is_own = np.zeros(len(masks), bool)
    is_own[collection.span] = True
    donors = np.flatnonzero(has_mask & ~is_own & np.isin(picture, picture[is_own & ~has_mask]))
    heirs = np.flatnonzero(~has_mask & is_own & np.isin(picture, picture[donors]))
    # Next slices can be one picture too, and the mask must come from the very slice.
    found = find_relatives(pool.thumbnails[heirs], pool.thumbnails[donors])
    return {
        int(heir) - collection.span.start: (mask, int(turn))
        for heir, original, turn in zip(heirs, found.original, found.turn, strict=True)
        if original >= 0 and (mask := masks[donors[original]])
    }


def _write_masks(masks: _Masks, shapes: np.ndarray, folder: Path) -> dict[int, str]:
    def write(row: int) -> str:
        source, turn = masks[row]
        mask = signatures.turn(read_mask(source), turn).astype(np.uint8) * 255
        height, width = shapes[row]
        resized = Image.fromarray(mask).resize((width, height), Image.Resampling.BILINEAR)
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.asarray(resized) > 127).save(folder / f"{row}.png")
        return f"{folder.name}/{row}.png"

    with ThreadPoolExecutor(4) as threads:
        names = progress(threads.map(write, masks), "Writing masks", total=len(masks), unit="mask")
        return dict(zip(masks, names, strict=True))


def _write_manifest(
    collection: Collection, patients: np.ndarray, masks: dict[int, str], path: Path
) -> None:
    dataset = collection.dataset
    # From 1, because readers of manifests may take a patient 0 for a placeholder.
    numbers = {patient: n for n, patient in enumerate(np.unique(patients[patients >= 0]), 1)}
    columns: dict[str, Any] = {
        "label": [dataset.classes[label] for label in dataset.labels],
        "split": dataset.splits,
        "fold": dataset.folds,
        "patient": [numbers.get(patient) for patient in patients] if numbers else None,
        "mask": [masks.get(row) for row in range(len(patients))] if masks else None,
    }
    columns = {name: column for name, column in columns.items() if column is not None}
    write_row_table(path, dataset.rows, columns)
