"""Rows to pixels: each file decoded once, in parallel, into a cache keyed on its content."""

import functools
import itertools
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import PIL
from jaxtyping import Bool, Int, UInt8

from bt_jax.core.errors import UserError
from bt_jax.core.progress import progress
from bt_jax.core.store import Store, cache_folder, code_key, stage_key
from bt_jax.core.types import Row
from bt_jax.core.views import View
from bt_jax.data.readers import check_mask_size, file_digest, mask_of, read_stack, slice_of
from bt_jax.data.readers.messages import listed
from bt_jax.data.readers.parallel import in_parallel

_MOST_BYTES_HELD = 1 << 29


@dataclass(frozen=True)
class Decoded:
    pixels: dict[View, UInt8[np.ndarray, "row size size"]]
    shapes: Int[np.ndarray, "row 2"]  # The height and width before any view.
    blank: Bool[np.ndarray, " row"]
    problems: dict[int, str]  # Why a row could not be read. Its pixels and shape are zero.
    key: str  # A digest of the rows' contents in order, whatever their paths.


def decode(rows: Sequence[Row], views: Sequence[View], store: Store | None) -> Decoded:
    """Each row under each view. With a store, the pixels are mapped read-only from it."""
    key = content_key(rows)
    views = list(dict.fromkeys(views))
    if store is None or not views:
        return _decode(rows, views, key)
    code = code_key("core", "data")
    keys = {view: stage_key(code, PIL.__version__, key, repr(view)) for view in views}
    fresh: list[Decoded] = []

    def stage(view: View) -> dict[str, np.ndarray]:
        def compute() -> dict[str, np.ndarray]:
            if not fresh or view not in fresh[0].pixels:
                missing = [v for v in views if not store.has("pixels", keys[v])]
                fresh[:] = [_decode(rows, missing, key)]
            pixels = fresh[0].pixels.pop(view)
            return {"pixels": pixels, "shapes": fresh[0].shapes, "blank": fresh[0].blank}

        return store.arrays("pixels", keys[view], compute)

    stages = {view: stage(view) for view in views}
    # Messages name paths, so they are not stored: the few rows that failed are read again.
    failed = np.flatnonzero(np.any([s["shapes"][:, 0] == 0 for s in stages.values()], axis=0))
    retried = _decode([rows[index] for index in failed.tolist()], [], key).problems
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
    decoded = _blank_images(len(masks), view, bool)
    wanted = {index: row for index, row in enumerate(masks) if row and shapes[index].all()}
    problems = []
    for index, result in _read_rows(wanted, [view], masks=True):
        if isinstance(result, str):
            problems.append(result)
            continue
        try:
            check_mask_size(wanted[index], result.shape, shapes[index].tolist())
        except UserError as error:
            problems.append(str(error))
        (decoded[index],) = result.views
    if problems:
        raise UserError(f"Some masks cannot be used:\n{listed(problems)}")
    return decoded


class _Picture(NamedTuple):
    views: list[np.ndarray]
    shape: tuple[int, ...]
    blank: bool


def _decode(rows: Sequence[Row], views: Sequence[View], key: str) -> Decoded:
    pixels = {view: _blank_images(len(rows), view, np.uint8) for view in views}
    shapes = np.zeros((len(rows), 2), np.int64)
    blank = np.zeros(len(rows), bool)
    problems = {}
    for index, result in _read_rows(dict(enumerate(rows)), views, masks=False):
        if isinstance(result, str):
            problems[index] = result
            continue
        shapes[index], blank[index] = result.shape, result.blank
        for view, image in zip(views, result.views, strict=True):
            pixels[view][index] = image
    problems = dict(sorted(problems.items()))
    return Decoded(pixels=pixels, shapes=shapes, blank=blank, problems=problems, key=key)


def _blank_images(n: int, view: View, dtype: type) -> np.ndarray:
    """In memory, or if they are too many for that, in a file that goes when they do."""
    shape = (n, view.size, view.size)
    if n * view.size**2 <= _MOST_BYTES_HELD:
        return np.zeros(shape, dtype)
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_folder()) as file:
        return np.memmap(file, dtype, "w+", shape=shape)


def _read_rows(
    rows: dict[int, Row], views: Sequence[View], *, masks: bool
) -> Iterator[tuple[int, _Picture | str]]:
    """Each row's index, with its picture or what is wrong with it."""
    by_file: dict[str, dict[int, Row]] = defaultdict(dict)
    for index, row in rows.items():
        by_file[row.path][index] = row
    work = functools.partial(_read_file, views=views, masks=masks)
    results = itertools.chain.from_iterable(in_parallel(work, list(by_file.values())))
    yield from progress(results, "Reading masks" if masks else "Decoding", total=len(rows))


def _read_file(
    rows: dict[int, Row], views: Sequence[View], masks: bool
) -> list[tuple[int, _Picture | str]]:
    try:
        stack = read_stack(next(iter(rows.values())).path, masks=masks)
    except UserError as error:
        return [(index, str(error)) for index in rows]

    def picture(row: Row) -> _Picture | str:
        try:
            image, blank = (mask_of(stack, row), False) if masks else slice_of(stack, row)
        except UserError as error:
            return str(error)
        viewed = [view.apply_to_mask(image) if masks else view.apply(image) for view in views]
        return _Picture(views=viewed, shape=image.shape, blank=blank)

    return [(index, picture(row)) for index, row in rows.items()]


def content_key(rows: Sequence[Row]) -> str:
    paths = dict.fromkeys(row.path for row in rows)
    digests = {path: file_digest(path) for path in progress(paths, "Checking", unit="file")}
    return stage_key([(digests[row.path], row.slice) for row in rows])
