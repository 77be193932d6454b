"""From what a user points at to rows: folders, zips, manifests and TFDS collections."""

import itertools
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bt_jax.core.errors import UserError
from bt_jax.core.types import Dataset, Row
from bt_jax.data.class_names import class_key
from bt_jax.data.decoding import decode
from bt_jax.data.readers import explained
from bt_jax.data.readers.files import is_folder
from bt_jax.data.readers.header import Header
from bt_jax.data.readers.messages import unreadable_files
from bt_jax.data.sources.collections import collection_named
from bt_jax.data.sources.entries import SPLITS, Entry
from bt_jax.data.sources.folders import folder_entries
from bt_jax.data.sources.manifests import is_manifest, manifest_entries, manifest_scans
from bt_jax.data.sources.patients import number_patients
from bt_jax.data.sources.scans import Scan, Survey, path_order

_TFDS = "tfds:"


@dataclass(frozen=True)
class Found:
    rows: list[Row]
    studies: list[str | None]  # The volume or series of each row, by path and series number.
    problems: list[str]  # A message for each file that cannot be read.
    notes: tuple[str, ...] = ()  # What else was left out, and why.


def load_dataset(
    path: str | Path, *, series: str | None = None, skip_unreadable: bool = False
) -> Dataset:
    """The labelled rows of a folder, zip, manifest or `tfds:NAME`, in a fixed order.

    Only headers are read, so a truncated image may first show among the problems of `decode`.
    """
    path = str(path)
    source = _absolute(path)
    survey = Survey(series or None)
    with explained(source):
        if is_manifest(source):
            entries = manifest_entries(source, survey)
        elif is_folder(source):
            entries = folder_entries(source, survey)
        else:
            cause = "is one file" if Path(source).exists() else "does not exist"
            raise UserError(
                f"{source} {cause}. Give a folder of class folders, a zip of one, a CSV manifest "
                "or tfds:NAME."
            )
    if survey.problems and not (skip_unreadable and entries):
        # The user should learn of every bad file now, not of some more on the next attempt.
        rest = decode([entry.row for entry in entries], [], None).problems
        problems = list(dict.fromkeys([*survey.problems, *rest.values()]))
        raise unreadable_files(problems, can_skip=bool(entries))
    survey.close()
    if not entries:
        raise UserError(f"{source} leaves no rows to use. Add some.")
    if path.startswith(_TFDS):
        survey.notes += collection_named(path.removeprefix(_TFDS)).check_count(len(entries))
    survey.notes += [f"Skipped {problem}" for problem in dict.fromkeys(survey.problems)]
    return _assemble(entries, survey.notes)


def find_rows(paths: Sequence[str | Path], *, series: str | None = None) -> Found:
    """Every slice in the given files, folders, zips and manifests, each once and in order."""
    survey = Survey(series or None)
    studies: dict[Row, str | None] = {}
    for scan, indices in _scans([_absolute(path) for path in paths], survey):
        for index in indices:
            studies.setdefault(scan.rows[index], scan.name if len(scan.rows) > 1 else None)
    if studies or not survey.problems:
        survey.close()
    return Found(
        rows=list(studies),
        studies=list(studies.values()),
        problems=list(dict.fromkeys(survey.problems)),
        notes=tuple(survey.notes),
    )


def _absolute(path: str | Path) -> str:
    if str(path).startswith(_TFDS):
        return str(collection_named(str(path).removeprefix(_TFDS)).fetch())
    return str(Path(path).expanduser().absolute())


def _scans(paths: list[str], survey: Survey) -> Iterator[tuple[Scan, Sequence[int]]]:
    # Paths that follow one another are gathered together, because `*.dcm` is a series too.
    for are_manifests, run in itertools.groupby(paths, is_manifest):
        headers: dict[str, Header] = {}
        for path in run:
            if not are_manifests:
                headers.update(survey.headers(path))
                continue
            try:
                yield from manifest_scans(path, survey)
            except UserError as error:
                survey.problems.append(str(error))
        yield from ((scan, range(len(scan.rows))) for scan in survey.scans(headers))


def _assemble(entries: list[Entry], notes: list[str]) -> Dataset:
    spellings = Counter(entry.label for entry in entries)
    keys = {label: class_key(label) for label in spellings}
    names: dict[str, str] = {}
    for label in sorted(spellings, key=lambda label: (-spellings[label], label)):
        name = unicodedata.normalize("NFC", label)
        if names.setdefault(keys[label], name) != name:
            notes.append(f"The class {label!r} is read as {names[keys[label]]!r}.")
    numbers = {key: number for number, key in enumerate(sorted(names))}
    rank = {split: number for number, split in enumerate([None, *SPLITS])}
    entries = sorted(
        entries, key=lambda e: (rank[e.split], keys[e.label], path_order(e.scan.name), e.index)
    )
    patients = number_patients(entries, notes)
    splits = [entry.split for entry in entries]
    folds = [entry.fold for entry in entries]
    masks = [entry.mask for entry in entries]
    return Dataset(
        rows=[entry.row for entry in entries],
        labels=np.array([numbers[keys[entry.label]] for entry in entries]),
        classes=[names[key] for key in numbers],
        patients=patients,
        splits=None if None in splits else np.array(splits, "U10"),
        folds=None if None in folds else np.array(folds),
        masks=masks if any(masks) else None,
        notes=tuple(notes),
    )
