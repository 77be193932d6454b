"""What a lesion head is trained on: a study's looks as tokens, and a feed of some rows' looks."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool, Int, UInt8

from bt_jax.core import devices
from bt_jax.core.feeds import Chunk, Feed, count_steps, deal_chunks
from bt_jax.core.progress import progress
from bt_jax.core.store import code_key, stage_key
from bt_jax.core.views import View
from bt_jax.data.augmentation import Augmentation
from bt_jax.data.heads.framing import Box
from bt_jax.data.heads.looks import Looks
from bt_jax.nets.dinov2 import PATCH
from bt_jax.nets.lesion_head import SPLIT, Targets
from bt_jax.nets.tokens import TokenBank

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from bt_jax.pipeline.study import Study

_MOST_ALTERED = 16  # For one row. More would only repeat it.
_CHUNK_STEPS = 8
_GROUP = 256  # Looks held at once.


@dataclass(frozen=True)
class Material:
    """An entry for each look."""

    name: np.ndarray  # In the token bank.
    mask: UInt8[np.ndarray, "look cell cell"]
    row: Int[np.ndarray, " look"]
    donor: Int[np.ndarray, " look"]
    is_close_up: Bool[np.ndarray, " look"]

    def of_rows(self, rows: np.ndarray) -> Int[np.ndarray, " chosen"]:
        """The looks that show nothing of any other row."""
        return np.flatnonzero(np.isin(self.row, rows) & np.isin(self.donor, rows))

    def plain(self, rows: np.ndarray) -> Int[np.ndarray, " chosen"]:
        return np.searchsorted(self.row, rows)


def gather(config: "ConfigDict", study: "Study", bank: TokenBank, healthy: int | None) -> Material:
    """Every row's looks, whatever the split, so that folds share them. Nothing is learned here."""
    settings, view = config.lesion, View(config.lesion.size)
    n_rows, cells = len(study.dataset.rows), settings.picture_size // PATCH * SPLIT
    total = settings.altered and int(np.clip(settings.altered, n_rows, _MOST_ALTERED * n_rows))
    n_altered = np.diff(np.arange(n_rows + 1) * total // n_rows)
    choices = [cells, settings.picture_size, settings.restyled, settings.grafted, config.seed]

    def compute() -> dict[str, np.ndarray]:
        looks = Looks(
            pixels=study.decoded.pixels[view],
            masks=study.masks(view, np.arange(n_rows)),
            is_healthy=study.dataset.labels == healthy,
            size=settings.picture_size,
            augmentation=Augmentation(**config.augment),
            restyled=settings.restyled,
            grafted=settings.grafted,
            seed=config.seed,
        )
        drawn = iter(progress(looks.draw(n_altered), "Looking", total=2 * n_rows + total))
        entries = []
        while group := list(itertools.islice(drawn, _GROUP)):
            names = bank.deposit(np.stack([look.picture for look in group]))
            for name, (_, mask, *rest) in zip(names, group, strict=True):
                entries.append((name, (255 * Box().cut(mask, cells)).astype(np.uint8), *rest))
        columns = map(np.array, zip(*entries, strict=True))
        return dict(zip(Material.__annotations__, columns, strict=True))

    key = stage_key(
        [study.fingerprint, view.size, healthy, n_altered, choices, dict(config.augment)],
        [bank.folder.name, code_key("core", "data", "pipeline/extractors")],
    )
    material = Material(**study.store.arrays("looks", key, compute))
    with study.store.lock("looks", key):
        if not all(map(bank.has, material.name)):  # Clusters purge old files one by one.
            compute()
    return material


def feed(
    material: Material,
    looks: np.ndarray,
    bank: TokenBank,
    labels: np.ndarray,
    healthy: int | None,
    config: "ConfigDict",
) -> Feed:
    """An epoch is one pass over `looks`. `labels` are of the study's rows."""
    labels, batch_size = labels[material.row[looks]], config.train.batch_size

    def epoch(number: int) -> Iterator[Chunk]:
        rng = np.random.default_rng([config.seed, number])
        steps = _CHUNK_STEPS if devices.platform() == "cpu" else 4 * _CHUNK_STEPS
        for chunk in deal_chunks(labels, batch_size, steps, rng):
            chosen, is_healthy = looks[chunk.inputs], chunk.labels == healthy
            mask = material.mask[chosen] / np.float32(255)
            is_outlined = mask.any((2, 3))
            targets = Targets(
                mask, is_healthy | is_outlined, ~is_healthy | is_outlined, ~is_healthy
            )
            tokens = bank.read(material.name[chosen].ravel())
            yield chunk._replace(inputs=(tokens.reshape(*chosen.shape, *tokens.shape[1:]), targets))

    return Feed(count_steps(len(looks), batch_size), epoch)
