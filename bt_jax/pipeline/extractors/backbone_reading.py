"""Runs a backbone over images, and over a study's images only once."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import jax.numpy as jnp
import numpy as np

from bt_jax.core.progress import progress
from bt_jax.core.store import code_key, stage_key
from bt_jax.core.views import View
from bt_jax.nets.backbones.reader import Features, Pixels, Reader

if TYPE_CHECKING:
    from bt_jax.pipeline.study import Study

_CHUNK = 256
# For each set of weights, the row of each image that is stored, and the stored arrays. They are
# no attribute of the extractor, so a copy of it with other weights does not answer from them.
_STORED: WeakKeyDictionary[Reader, tuple[dict[bytes, int], np.ndarray, np.ndarray]]
_STORED = WeakKeyDictionary()


def read(reader: Reader, pixels: Pixels) -> tuple[Features, list[np.ndarray]]:
    """Features, and each image's activations: from the store, if it has all these images."""
    if reader in _STORED:
        places, features, activations = _STORED[reader]
        rows = [places.get(_digest(image), -1) for image in pixels]
        if -1 not in rows:
            return features[rows], [activations[row] for row in rows]
    features, activations = reader.read(pixels)
    return features, list(activations)


def read_study(reader: Reader, key: str, study: "Study", view: View, stage: str) -> Features:
    """Every row's features. `read` then knows these images. `key` is that of the weights."""
    pixels = study.decoded.pixels[view]

    def build(folder: Path) -> None:
        tables = []
        bar = progress(None, "Backbone", total=len(pixels))
        with bar, (folder / "activations.raw").open("wb") as file:
            for start in range(0, len(pixels), _CHUNK):
                features, activations = reader.read(pixels[start : start + _CHUNK])
                tables.append(features)
                file.write(activations.tobytes())
                bar.update(len(activations))
        np.savez(folder / "table.npz", features=np.vstack(tables), shape=activations[0].shape)

    key = stage_key(key, view.size, study.decoded.key, code_key("core", "data"))
    folder = study.stored("Backbone", stage, key, build)
    with np.load(folder / "table.npz") as table:
        features, shape = table["features"], (len(pixels), *table["shape"])
    activations = np.memmap(folder / "activations.raw", jnp.bfloat16, "r", shape=shape)
    _STORED[reader] = (
        {_digest(one): i for i, one in enumerate(pixels)},
        features,
        activations,
    )
    return features


def _digest(image: np.ndarray) -> bytes:
    return hashlib.sha256(image.tobytes()).digest()
