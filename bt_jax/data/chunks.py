"""A caller's paths and arrays as slices, a bounded number at a time."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from bt_jax.core.errors import UserError
from bt_jax.data.readers import Slice, from_array, read_slices
from bt_jax.data.sources import find_rows

CHUNK = 512  # Images held at once.


def in_chunks(slices: Iterable[Slice]) -> Iterator[list[Slice]]:
    """Lists of `CHUNK` slices, or fewer where they are large."""
    chunk: list[Slice] = []
    size = 0
    for one in slices:
        chunk.append(one)
        size += one.pixels.size
        if len(chunk) == CHUNK or size > CHUNK * 512**2:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def read_chunks(images: Any) -> Iterator[list[Slice]]:
    """`images` is a path, an array, or a list of them."""
    return in_chunks(_slices(images))


def _slices(images: Any) -> Iterator[Slice]:
    shape: tuple[int, ...] = getattr(images, "shape", ())
    is_one_array = len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)
    is_one = is_one_array or not isinstance(images, Iterable) or isinstance(images, str)
    for image in [images] if is_one else images:
        if isinstance(image, str | os.PathLike):
            found = find_rows([os.fspath(image)])
            if found.problems:
                raise UserError("\n".join(found.problems))
            yield from read_slices(found.rows)
        else:
            yield from_array(image)
