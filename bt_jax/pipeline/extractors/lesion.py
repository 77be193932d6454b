"""The lesion model as an extractor: a frozen DINOv2, and a head that finds the lesion first."""

import functools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax
import numpy as np
from flax import nnx
from scipy.special import expit

from bt_jax.core import devices
from bt_jax.core.batching import map_batches
from bt_jax.core.checkpoints import save_arrays
from bt_jax.core.errors import UserError
from bt_jax.core.store import cache_folder, stage_key
from bt_jax.core.training import History
from bt_jax.core.views import View
from bt_jax.data.heads.framing import Box
from bt_jax.data.heads.looks import CLOSE_UP, frame, picture
from bt_jax.nets.backbones.catalogue import ARCHITECTURES, DINOV2
from bt_jax.nets.dinov2 import PATCH, Dinov2, load_dinov2
from bt_jax.nets.lesion_head import N_POOLS, LesionHead, Reading, class_logits, lesion_loss
from bt_jax.nets.tokens import TokenBank, Tokeniser
from bt_jax.nets.weights import reading_weights, weights_folder
from bt_jax.pipeline.extractors import LOGIT, Extraction, learning, lesion_material
from bt_jax.pipeline.extractors.lesion_classes import find_healthy, notes_on
from bt_jax.pipeline.limits import BELOW_ONE, check_ranges

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from bt_jax.pipeline.study import Training

_RANGES = {
    "lesion.size": (32, 1024),
    "lesion.picture_size": (2 * PATCH, 518),
    "lesion.altered": (0, 10_000_000),
    "lesion.restyled": (0, 1),
    "lesion.grafted": (0, 1),
    "lesion.width": (1, 4096),
    "lesion.dropout": (0, BELOW_ONE),
}
_GROUP = 64  # Images whose tokens are held at once.
_AIM_STEPS = 8  # Close-ups are aimed on a grid this fine, so that folds mostly reuse their tokens.


class LesionExtractor:
    kind: ClassVar[str] = "lesion"
    has_map: ClassVar[bool] = True
    own_map: ClassVar[bool] = True
    learns = True

    def __init__(self, backbone: Dinov2, head: LesionHead, settings: dict[str, Any]) -> None:
        self.backbone, self.head, self.settings = backbone, head, settings
        self.view = View(settings["size"])
        self.names = [f"lesion_{i}" for i in range(N_POOLS * settings["head"]["channels"])]
        self.names += [f"{LOGIT}_{i}" for i in range(settings["head"]["n_classes"])]
        self.key = ""
        self.history: History = []
        self.notes = tuple(settings["notes"])
        self._tokens: Callable[[np.ndarray], np.ndarray] = Tokeniser(backbone, settings["layers"])

    @classmethod
    def outline(cls, config: "ConfigDict") -> list[str]:
        check_ranges(config, _RANGES)
        if config.lesion.picture_size % PATCH:
            raise UserError(f"--config.lesion.picture_size must be a multiple of {PATCH}.")
        learning.check_training(config)
        _backbone(config.lesion.weights, config.lesion.picture_size, config.lesion.layers)
        return ["lesion_0", f"{LOGIT}_0"]

    @classmethod
    def fit(cls, config: "ConfigDict", training: "Training") -> Self:
        study, rows, chosen = training.study, training.partition, config.lesion
        healthy = find_healthy(study, chosen.healthy)
        backbone, backbone_key = _backbone(chosen.weights, chosen.picture_size, chosen.layers)
        bank = TokenBank(
            Tokeniser(backbone, chosen.layers), cache_folder() / "tokens" / backbone_key
        )
        with study.stopwatch.stage("Backbone") as lap:
            lap.device = devices.describe()
            material = lesion_material.gather(config, study, bank, healthy)
        looks = material.of_rows(rows.train)
        head_settings = {
            "channels": bank.tokeniser.shape[1],
            "n_classes": len(study.dataset.classes),
            "healthy": healthy,
            "width": chosen.width,
            "rate": chosen.dropout,
        }

        def prepare() -> learning.Lesson:
            head = LesionHead(**head_settings, rngs=nnx.Rngs(config.seed))
            head.standardise_by(bank.read(material.name[looks[:: len(looks) // 128 + 1]]))

            def validation_logits() -> np.ndarray:
                names = material.name[material.plain(rows.validation)]
                parts = (_read(head, bank.read(part)) for part in _groups(names))
                return np.vstack([class_logits(one.presence, one.kinds, healthy) for one in parts])

            feed = lesion_material.feed(
                material, looks, bank, study.dataset.labels, healthy, config
            )
            return learning.Lesson(head, feed, validation_logits, lesion_loss)

        ingredients = [head_settings, backbone_key, material.name[looks], material.mask[looks]]
        learned = learning.learn("Lesion head training", ingredients, config, training, prepare)
        n_kinds = len(study.dataset.classes) - (healthy is not None)
        n_outlined = material.mask[material.plain(rows.train)].any((1, 2)).sum()
        settings = {
            "notes": notes_on(study.dataset.classes, healthy, n_outlined),
            "size": chosen.size,
            "layers": list(chosen.layers),
            "looks_closer": bool(material.is_close_up[looks].any()) and n_kinds > 1,
            "backbone": backbone.settings,
            "head": head_settings,
        }
        extractor = cls(backbone, _restore_head(settings, learned.weights), settings)
        extractor._tokens = bank
        extractor.key = learning.network_key(extractor.head, [settings, backbone_key])
        extractor.history = learned.history
        return extractor

    def extract(self, pixels: np.ndarray) -> Extraction:
        columns, cells, boxes = zip(*map(self._examine, _groups(pixels)), strict=True)

        def locate(*_: Any) -> Iterator[np.ndarray]:
            for one, box in zip(np.concatenate(cells), sum(boxes, ()), strict=True):
                # Log odds are what is interpolated: probabilities would tie at 1 across a lesion.
                odds = box.paste(one - one.min(), self.view.size) + one.min()
                yield expit(odds.astype(np.float64))

        return Extraction(np.vstack(columns), locate)

    def _examine(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple[Box, ...]]:
        """Looks at each head and at its mirror image, and then closely at the map's peak."""
        size, head = self.backbone.size, self.head
        heads, boxes = zip(*(frame(image, size) for image in pixels), strict=True)
        wholes = np.stack([picture(one, Box(), size) for one in heads])
        plain, mirrored = (_read(head, self._tokens(x)) for x in (wholes, wholes[..., ::-1]))
        cells = np.asarray(plain.cells + mirrored.cells[..., ::-1]) / 2
        presence = (plain.presence + mirrored.presence) / 2
        kinds = (plain.kinds + mirrored.kinds) / 2
        if self.settings["looks_closer"]:
            close_ups = [
                picture(one, _aim(map_), size) for one, map_ in zip(heads, cells, strict=True)
            ]
            kinds = (2 * kinds + _read(head, self._tokens(np.stack(close_ups))).kinds) / 3
        features = (plain.features + mirrored.features) / 2
        return (
            np.hstack([features, class_logits(presence, kinds, head.healthy)]),
            np.asarray(cells),
            boxes,
        )

    def save(self, folder: Path) -> None:
        (folder / "settings.json").write_text(json.dumps(self.settings))
        save_arrays(folder / "backbone", nnx.state(self.backbone))
        save_arrays(folder / "head", nnx.state(self.head))

    @classmethod
    def load(cls, folder: Path) -> Self:
        settings = json.loads((folder / "settings.json").read_text())
        backbone = learning.restore(lambda: Dinov2(**settings["backbone"]), folder / "backbone")
        return cls(backbone, _restore_head(settings, folder / "head"), settings)


def _backbone(source: str, size: int, layers: tuple[int, ...]) -> tuple[Dinov2, str]:
    """The backbone, with no block past the last that is read, and a key of its output."""
    if not layers or min(layers) < 1 or list(layers) != sorted(set(layers)):
        raise UserError("--config.lesion.layers must be numbers of blocks, from 1, in order.")
    folder = weights_folder(source)
    with reading_weights(folder, DINOV2, ARCHITECTURES[DINOV2].weights):
        backbone = load_dinov2(folder, size, "bfloat16", depth=layers[-1])
    weights = list(map(np.asarray, jax.tree.leaves(nnx.state(backbone))))
    return backbone, stage_key(
        weights, backbone.settings, layers, Tokeniser.code_key(), devices.platform()
    )


def _restore_head(settings: dict[str, Any], weights: Path) -> LesionHead:
    return learning.restore(lambda: LesionHead(**settings["head"], rngs=nnx.Rngs(0)), weights)


def _aim(cells: np.ndarray) -> Box:
    y, x = (np.array(np.unravel_index(cells.argmax(), cells.shape)) + 0.5) / len(cells)
    return Box.around(
        round(x * _AIM_STEPS) / _AIM_STEPS, round(y * _AIM_STEPS) / _AIM_STEPS, CLOSE_UP
    )


def _groups(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(_GROUP, len(rows), _GROUP))


def _read(head: LesionHead, tokens: np.ndarray) -> Reading:
    graph, weights = nnx.split(head)
    return map_batches(functools.partial(_compile(graph), weights), tokens, 8)


@functools.lru_cache(maxsize=4)
def _compile(graph: nnx.GraphDef) -> Callable[..., Reading]:
    @jax.default_matmul_precision("highest")
    def read(weights: Any, tokens: jax.Array) -> Reading:
        return nnx.merge(graph, weights)(tokens)

    return devices.jit(read)
