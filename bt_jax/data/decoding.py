"""Rows to pixels: each file decoded once, in parallel, into a cache keyed on its content."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import PIL
from jaxtyping import Bool, Int, UInt8

from bt_jax.core.errors import UserError
from bt_jax.core.progress import progress
from bt_jax.core.store import Store, stage_key
from bt_jax.core.types import Row
from bt_jax.core.views import View
from bt_jax.data.readers import explained, mask_of, read_stack, slice_of
from bt_jax.data.readers.files import open_file
from bt_jax.data.readers.messages import listed

_VERSION = 1  # Raise it when a reader or a view gives other pixels for the same file.
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Decoded:
    pixels: dict[View, UInt8[np.ndarray, "row size size"]]
    shapes: Int[np.ndarray, "row 2"]  # The height and width before any view.
    blank: Bool[np.ndarray, " row"]
    problems: dict[int, str]  # Why a row could not be read. Its pixels and shape are zero.
    key: str  # A digest of the rows' contents in order, whatever their paths.


def decode(rows: Sequence[Row], views: Sequence[View], store: Store | None) -> Decoded:
    """Each row under each view. With a store, the pixels are mapped read-only from it."""
    key = _content_key(rows)
    views = list(dict.fromkeys(views))
    if store is None or not views:
        return _decode(rows, views, key)
    keys = {view: stage_key(_VERSION, PIL.__version__, key, repr(view)) for view in views}
    fresh: list[Decoded] = []

    def stage(view: View) -> dict[str, np.ndarray]:
        def compute() -> dict[str, np.ndarray]:
            if not fresh or view not in fresh[0].pixels:
                missing = [v for v in views if not (store.root / "pixels" / keys[v]).is_dir()]
                fresh[:] = [_decode(rows, missing, key)]
            pixels = fresh[0].pixels.pop(view)
            return {"pixels": pixels, "shapes": fresh[0].shapes, "blank": fresh[0].blank}

        return store.arrays("pixels", keys[view], compute)

    stages = {view: stage(view) for view in views}
    # Messages name paths, so they are not stored: the few rows that failed are read again.
    failed = np.flatnonzero(np.any([s["shapes"][:, 0] == 0 for s in stages.values()], axis=0))
    retried = _decode([rows[index] for index in failed], [], key).problems
    if len(retried) < len(failed):  # The cause has passed, as when a decoder is installed.
        return _decode(rows, views, key)
    return Decoded(
        pixels={view: arrays["pixels"] for view, arrays in stages.items()},
        shapes=np.array(stages[views[0]]["shapes"]),
        blank=np.array(stages[views[0]]["blank"]),
        problems={int(failed[index]): message for index, message in retried.items()},
        key=key,
    )


def decode_masks(
    masks: Sequence[Row | None], shapes: Int[np.ndarray, "row 2"], view: View
) -> Bool[np.ndarray, "row size size"]:
    """Each mask under the view. A row with no mask, or whose image failed, is all False."""
    decoded = np.zeros((len(masks), view.size, view.size), bool)
    wanted = {index: row for index, row in enumerate(masks) if row and shapes[index].all()}

    def fill(index: int, stack: Sequence[np.ndarray]) -> None:
        mask = mask_of(stack, wanted[index])
        if mask.shape != tuple(shapes[index]):
            height, width = shapes[index]
            raise UserError(
                f"{wanted[index].path}: the mask is {mask.shape[1]} × {mask.shape[0]} pixels and "
                f"its image {width} × {height}. Save the mask at the size of the image."
            )
        decoded[index] = view.apply_to_mask(mask)

    if problems := _read_rows(wanted, fill, masks=True):
        raise UserError(f"Some masks cannot be used:\n{listed(problems.values())}")
    return decoded


def _decode(rows: Sequence[Row], views: Sequence[View], key: str) -> Decoded:
    pixels = {view: np.zeros((len(rows), view.size, view.size), np.uint8) for view in views}
    shapes = np.zeros((len(rows), 2), np.int64)
    blank = np.zeros(len(rows), bool)

    def fill(index: int, stack: Sequence[np.ndarray]) -> None:
        image, blank[index] = slice_of(stack, rows[index])
        shapes[index] = image.shape
        for view in views:
            pixels[view][index] = view.apply(image)

    problems = _read_rows(dict(enumerate(rows)), fill, masks=False)
    return Decoded(pixels=pixels, shapes=shapes, blank=blank, problems=problems, key=key)


def _read_rows(
    rows: dict[int, Row], fill: Callable[[int, Sequence[np.ndarray]], None], *, masks: bool
) -> dict[int, str]:
    """Calls `fill` with each row's index and its file's slices, and returns what went wrong."""
    indices = defaultdict(list)
    for index, row in rows.items():
        indices[row.path].append(index)
    problems: dict[int, str] = {}

    def read(path: str) -> None:
        try:
            stack = read_stack(path, masks=masks)
        except UserError as error:
            problems.update(dict.fromkeys(indices[path], str(error)))
            return
        for index in indices[path]:
            try:
                fill(index, stack)
            except UserError as error:
                problems[index] = str(error)

    _in_parallel(read, list(indices), "Reading masks" if masks else "Decoding")
    return dict(sorted(problems.items()))


def _content_key(rows: Sequence[Row]) -> str:
    paths = list(dict.fromkeys(row.path for row in rows))
    digests = dict(zip(paths, _in_parallel(file_digest, paths, "Checking files"), strict=True))
    return stage_key([(digests[row.path], row.slice) for row in rows])


def file_digest(path: str) -> str:
    """A digest of a file's bytes, or nothing if they cannot be read."""
    digest = hashlib.sha256()
    try:
        with explained(path), open_file(path) as stream:
            while block := stream.read(2**20):
                digest.update(block)
    except UserError:
        return ""
    return digest.hexdigest()


def _in_parallel(work: Callable[[str], _Result], paths: list[str], label: str) -> list[_Result]:
    """On threads: the decoders release the interpreter's lock, and a fork is unsafe under JAX."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(cores or 1, 8)
    step = min(64, len(paths) // (4 * threads) + 1)
    chunks = [paths[start : start + step] for start in range(0, len(paths), step)]
    results: list[_Result] = []
    with (
        ThreadPoolExecutor(threads) as pool,
        progress(None, label, total=len(paths), unit="file") as bar,
    ):
        for done in pool.map(lambda chunk: list(map(work, chunk)), chunks):
            results += done
            bar.update(len(done))
    return results
