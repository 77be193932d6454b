"""A pretrained network as an extractor: frozen or fine-tuned, with a softmax head."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from flax import nnx

from bt_jax.core.checkpoints import save_arrays
from bt_jax.core.errors import UserError
from bt_jax.core.store import stage_key
from bt_jax.core.training import History
from bt_jax.core.views import View
from bt_jax.explain.gradcam import spread_cells
from bt_jax.nets.backbones.catalogue import ARCHITECTURES, DINOV2
from bt_jax.nets.backbones.convnet import ConvNet
from bt_jax.nets.backbones.loading import RANDOM, load_backbone
from bt_jax.nets.backbones.network import Backbone, Classifier, Head
from bt_jax.nets.backbones.reader import Reader
from bt_jax.nets.dinov2 import Dinov2
from bt_jax.pipeline.config import member_kinds
from bt_jax.pipeline.extractors import LOGIT, Extraction, learning
from bt_jax.pipeline.extractors.backbone_maps import evidence
from bt_jax.pipeline.extractors.backbone_reading import read, read_study
from bt_jax.pipeline.extractors.backbone_training import fine_tune, train_head
from bt_jax.pipeline.limits import check_choices, check_ranges

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from bt_jax.pipeline.study import Training

_LARGEST = 518  # The largest side that any of them was trained on.
_EXAMPLES = 256  # Enough images for a mean.


class BackboneExtractor:
    kind: ClassVar[str] = "backbone"
    has_map: ClassVar[bool] = True
    own_map: ClassVar[bool] = False

    def __init__(
        self, network: Classifier, reader: Reader, usual: np.ndarray, settings: dict[str, Any]
    ) -> None:
        """`usual` holds the trunk's mean activations over training images."""
        self.network, self._reader, self.usual = network, reader, usual
        self.settings, self.learns = settings, settings["learns"]
        self.view = View(settings["size"])
        self.names = [f"backbone_{i}" for i in range(network.backbone.width)]
        self.names += [f"{LOGIT}_{i}" for i in range(settings["n_classes"])]
        self.key = ""
        self.history: History = []
        self.notes: tuple[str, ...] = ()
        if not settings["pretrained"]:
            self.notes = (f"The {settings['name']} backbone had random weights, not pretrained.",)

    @classmethod
    def outline(cls, config: "ConfigDict") -> list[str]:
        check_choices(config, {"backbone.name": ARCHITECTURES})
        ranges: dict[str, tuple[float, float]] = {
            "backbone.size": (ARCHITECTURES[config.backbone.name].smallest, _LARGEST),
            "backbone.tuned": (0, 1),
            "backbone.learning_rate": (0, math.inf),
        }
        check_ranges(config, ranges)
        if config.backbone.weights == "":  # As from an unset shell variable.
            raise UserError("--config.backbone.weights is empty. Fill it, or leave the flag out.")
        learning.check_training(config)
        return ["backbone_0", f"{LOGIT}_0"]

    @classmethod
    def fit(cls, config: "ConfigDict", training: "Training") -> Self:
        study, chosen, view = training.study, config.backbone, View(config.backbone.size)
        pretrained = chosen.weights != RANDOM
        products = "float32" if chosen.tuned else "bfloat16"
        with study.stopwatch.stage("Loading weights" if pretrained else "Drawing random weights"):
            backbone = load_backbone(
                chosen.name, chosen.size, chosen.weights, study.store, config.seed, products
            )

        def read_all(backbone: Backbone, stage: str) -> tuple[Reader, str, np.ndarray]:
            reader = Reader(backbone)
            key = learning.network_key(backbone, [backbone.body.settings, chosen.size])
            return reader, key, read_study(reader, key, study, view, stage)

        reader, key, features = read_all(backbone, "readings")
        head, history = train_head(features, key, config, training)
        if chosen.tuned:
            network, history = fine_tune(Classifier(backbone, head), key, config, training)
            backbone, head = network.backbone, network.head
            reader, key, _ = read_all(backbone, "tuned_readings")
        members = member_kinds(config)
        settings = {
            "name": chosen.name,
            "size": chosen.size,
            "pretrained": pretrained,
            "n_classes": len(study.dataset.classes),
            # Frozen features owe nothing to the labels, and only softmax reads the head.
            "learns": chosen.tuned > 0 or "softmax" in members,
        }
        rows = training.partition.train
        _, some = read(reader, study.decoded.pixels[view][rows[:: 1 + len(rows) // _EXAMPLES]])
        usual = np.asarray(some, np.float32).mean(0)
        extractor = cls(Classifier(backbone, head), reader, usual, settings)
        extractor.key = stage_key(key, learning.network_key(head, settings))
        extractor.history = history
        return extractor

    def extract(self, pixels: np.ndarray) -> Extraction:
        features, activations = read(self._reader, pixels)
        head, backbone = self.network.head, self.network.backbone

        def locate(slopes: np.ndarray, average: bool) -> Iterator[np.ndarray]:
            direct, of_logits = np.hsplit(slopes, [backbone.width])
            slopes = direct + of_logits @ head.slopes.T
            for cells in evidence(backbone, activations, self.usual, slopes, average):
                yield spread_cells(cells, backbone.cell_centres(len(cells)), self.view.size)

        return Extraction(np.hstack([features, head(features)]), locate)

    def save(self, folder: Path) -> None:
        settings = {**self.settings, "body": self.network.backbone.body.settings}
        (folder / "settings.json").write_text(json.dumps(settings))
        save_arrays(folder / "weights", nnx.state(self.network))
        np.save(folder / "usual.npy", self.usual)

    @classmethod
    def load(cls, folder: Path) -> Self:
        settings = json.loads((folder / "settings.json").read_text())
        body = settings.pop("body")

        def make() -> Classifier:
            backbone = Backbone((Dinov2 if settings["name"] == DINOV2 else ConvNet)(**body))
            return Classifier(backbone, Head(np.ones((1, backbone.width)), settings["n_classes"]))

        network = learning.restore(make, folder / "weights")
        reader = Reader(network.backbone)
        return cls(network, reader, np.load(folder / "usual.npy"), settings)
