"""The MATLAB v7.3 files of figshare's collection (J. Cheng et al.), through h5py."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from bt_jax.data.readers.header import Header, NoImageError, UnreadableError, check_size

_LABELS = {1: "meningioma", 2: "glioma", 3: "pituitary"}


def recognises(start: bytes) -> bool:
    return start.startswith((b"MATLAB ", b"\x89HDF")) or start[512:516] == b"\x89HDF"


def describe(stream: IO[bytes]) -> Header:
    with _variable(stream, "cjdata") as record:
        label = int(_array(record["label"]).item())
        if label not in _LABELS:
            raise UnreadableError(f"its label is {label}, not 1, 2 or 3. Download it again")
        patient = "".join(map(chr, _array(record["PID"]).ravel()))
        return Header(patient=patient.strip(), label=_LABELS[label])


def read(stream: IO[bytes], field: str = "image") -> Sequence[np.ndarray]:
    with _variable(stream, "cjdata") as record:
        return [_array(record[field])]


def read_folds(stream: IO[bytes]) -> np.ndarray:
    """From cvind.mat, the fold of 1.mat, 2.mat and so on."""
    with _variable(stream, "cvind") as folds:
        return _array(folds).ravel().astype(np.int64)


@contextmanager
def _variable(stream: IO[bytes], name: str) -> Iterator[Any]:
    import h5py

    content = stream.read()  # HDF5 seeks backwards, which is slow inside a zip.
    if content.startswith(b"MATLAB 5"):
        raise UnreadableError("it is in MATLAB's older format. Save it with -v7.3")
    with h5py.File(io.BytesIO(content), "r") as file:
        if name not in file:
            raise NoImageError(f"it has no variable `{name}`. Only figshare's .mat files are read")
        yield file[name]


def _array(stored: Any) -> np.ndarray:
    check_size(1, *(*stored.shape, 1, 1)[:2])
    if stored.ndim > 2:
        raise UnreadableError("it holds a volume where figshare has a slice. Save it as NIfTI")
    return np.asarray(stored).T  # MATLAB stores columns first.
