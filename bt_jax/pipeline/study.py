"""A study: the data of one run, decoded, and what every stage of the run shares."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float
from ml_collections import ConfigDict
from numpy.typing import ArrayLike

from bt_jax.core.errors import UserError
from bt_jax.core.process import is_cpu_only
from bt_jax.core.progress import progress
from bt_jax.core.stopwatch import Stopwatch
from bt_jax.core.store import Store, cache_folder, code_key, stage_key
from bt_jax.core.types import Dataset
from bt_jax.core.views import THUMBNAIL, View
from bt_jax.data import phantoms
from bt_jax.data.chunks import CHUNK
from bt_jax.data.decoding import Decoded, content_key, decode_masks
from bt_jax.data.groups import Groups, find_groups
from bt_jax.data.labelled import read_labelled
from bt_jax.data.splits import Partition, Split, make_split, reserve_groups
from bt_jax.evaluation.conformal import groups_needed
from bt_jax.evaluation.familiarity import Examples, draw_examples
from bt_jax.pipeline.config import names_in
from bt_jax.pipeline.extractors import Extractor


@dataclass(frozen=True)
class Study:
    dataset: Dataset
    decoded: Decoded
    store: Store
    stopwatch: Stopwatch

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of the images' contents and of all that the source says about them."""
        data = self.dataset
        columns = [data.classes, data.labels, data.patients, data.splits, data.folds]
        masks = {i: mask for i, mask in enumerate(data.masks or []) if mask}
        return stage_key(self.decoded.key, columns, list(masks), content_key([*masks.values()]))

    @functools.cached_property
    def groups(self) -> Groups:
        def compute() -> dict[str, np.ndarray]:
            data, thumbnails = self.dataset, self.decoded.pixels[THUMBNAIL]
            found = find_groups(thumbnails, data.labels, data.patients, self.decoded.blank)
            return {name: np.array(values) for name, values in vars(found).items()}

        with self.stopwatch.stage("Grouping"):
            key = stage_key(self.fingerprint, code_key("data"))
            saved = self.store.arrays("groups", key, compute)
        notes = tuple(saved["notes"].tolist())
        return Groups(np.array(saved["picture"]), np.array(saved["group"]), notes)

    @property
    def notes(self) -> list[str]:
        """What a user should know of how the data was read and grouped."""
        return [*self.dataset.notes, *self.groups.notes]

    def stored(self, title: str, stage: str, key: str, build: Callable[[Path], None]) -> Path:
        """`store.folder`, timed under `title`, with the device that any build took."""
        is_first = title not in self.stopwatch.laps
        with self.stopwatch.stage(title) as lap:
            if is_first:
                lap.device = "reused from the cache"

            def build_here(folder: Path) -> None:
                lap.device = _device()
                build(folder)

            return self.store.folder(stage, key, build_here)

    def features(
        self, extractor: Extractor, unread: ArrayLike = ()
    ) -> Float[np.ndarray, "row column"]:
        """Every row's columns. A network trained for one split leaves NaN in the `unread` rows."""
        pixels = self.decoded.pixels[extractor.view]
        rows = np.arange(len(pixels))
        # Other tables serve every split, so are kept whole.
        if extractor.learns and extractor.has_map:
            rows = np.setdiff1d(rows, unread)

        def build(folder: Path) -> None:
            table = np.full((len(pixels), len(extractor.names)), np.nan, np.float32)
            with progress(None, "Features", total=len(rows)) as bar:
                for chunk in np.split(rows, range(CHUNK, len(rows), CHUNK)):
                    table[chunk] = extractor.extract(pixels[chunk]).columns
                    bar.update(len(chunk))
            np.save(folder / "table.npy", table)

        key = stage_key(extractor.key, self.decoded.key, rows, code_key("core", "data"))
        folder = self.stored("Feature export", "features", key, build)
        # Copied on writing, so that filling in the test rows leaves the store as it is.
        return np.load(folder / "table.npy", mmap_mode="c")

    def familiar_examples(self, rows: np.ndarray) -> Examples:
        """What the check for unfamiliar pictures learns from, drawn from `rows`."""
        if not (blank := self.decoded.blank[rows]).all():
            rows = rows[~blank]
        groups = self.groups.group[rows]

        def compute() -> dict[str, np.ndarray]:
            return draw_examples(self.decoded.pixels[THUMBNAIL][rows], groups)._asdict()

        key = stage_key(self.decoded.key, rows, groups, code_key("core", "data", "evaluation"))
        return Examples(**self.store.arrays("examples", key, compute))

    def masks(self, view: View, rows: np.ndarray) -> Bool[np.ndarray, "row size size"]:
        """The lesion masks of `rows`, under `view`. A row without one is all False."""
        masks = self.dataset.masks or [None] * len(self.dataset.rows)
        return decode_masks([masks[i] for i in rows], self.decoded.shapes[rows], view)


@dataclass(frozen=True)
class Training:
    """What an extractor is fitted on."""

    study: Study
    partition: Partition
    checkpoints: Path


def open_study(
    path: str | None,
    views: list[View],
    *,
    series: str | None = None,
    skip_unreadable: bool = False,
    n_phantoms: int = 0,
) -> Study:
    """Reads and decodes `path`, or with None draws phantoms."""
    store, stopwatch = Store(cache_folder()), Stopwatch()
    with stopwatch.stage("Reading"):
        source = _phantom_manifest(store, n_phantoms) if path is None else path
        dataset, decoded = read_labelled(
            source, [THUMBNAIL, *views], store, series=series, skip_unreadable=skip_unreadable
        )
    return Study(replace(dataset, synthetic=path is None), decoded, store, stopwatch)


def open_training_study(config: ConfigDict) -> Study:
    data = config.data
    if data.path == "":  # As from an unset shell variable. Phantoms would be a silent surprise.
        raise UserError("--config.data.path is empty. Give a path, or leave the flag out.")
    study = open_study(
        data.path,
        [View(config[name].size) for name in names_in(config.extractors)],
        series=data.series,
        skip_unreadable=data.skip_unreadable,
        n_phantoms=data.n_phantoms,
    )
    if len(study.dataset.classes) < 2:
        raise UserError(
            f"{data.path} has only one class, {study.dataset.classes[0]!r}. Training needs two or "
            "more: give the folder that holds all the class folders."
        )
    return study


def split_study(study: Study, config: ConfigDict) -> Split:
    data = config.data
    return make_split(
        study.dataset,
        study.groups,
        kind=data.split,
        seed=data.split_seed,
        test_fraction=data.test_fraction,
        validation_fraction=data.validation_fraction,
        n_folds=data.n_folds,
        n_repeats=data.n_repeats,
    )


def reserve_conformal_rows(
    config: ConfigDict, study: Study, partition: Partition
) -> tuple[Partition, np.ndarray]:
    """The partition without the validation rows that set the sets' threshold, and those rows."""
    reserved = reserve_groups(
        study.dataset.labels,
        study.groups.group,
        partition,
        least=groups_needed(config.trust.coverage),
        most=config.trust.conformal_groups,
        seed=config.data.split_seed,
    )
    return replace(partition, validation=np.setdiff1d(partition.validation, reserved)), reserved


def _device() -> str:
    if is_cpu_only():
        return "cpu"
    from bt_jax.core import devices

    return devices.describe()


def _phantom_manifest(store: Store, n: int) -> str:
    def build(folder: Path) -> None:
        phantoms.write_phantoms(folder, n)

    return str(store.folder("phantoms", stage_key(code_key("data"), n), build) / "manifest.csv")
