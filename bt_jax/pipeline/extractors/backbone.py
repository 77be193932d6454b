"""A pretrained network as an extractor: frozen or fine-tuned, with a softmax head."""

import json
import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array

from bt_jax.core.checkpoints import save_arrays
from bt_jax.core.errors import UserError
from bt_jax.core.store import stage_key
from bt_jax.core.training import History
from bt_jax.core.views import View
from bt_jax.explain.gradcam import grad_cam, spread_cells
from bt_jax.nets.backbones.catalogue import ARCHITECTURES, DINOV2
from bt_jax.nets.backbones.convnet import ConvNet
from bt_jax.nets.backbones.loading import RANDOM, load_backbone
from bt_jax.nets.backbones.network import Backbone, Classifier, Head
from bt_jax.nets.dinov2 import Dinov2
from bt_jax.nets.inference import Inference
from bt_jax.pipeline.config import names_in
from bt_jax.pipeline.extractors import LOGIT, Extraction, learning
from bt_jax.pipeline.extractors.backbone_reading import read, read_study
from bt_jax.pipeline.extractors.backbone_training import fine_tune, train_head
from bt_jax.pipeline.limits import check_choices, check_ranges

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from bt_jax.pipeline.study import Training

log = logging.getLogger(__name__)

_LARGEST = 518  # The largest side that any of them was trained on.


class BackboneExtractor:
    kind: ClassVar[str] = "backbone"
    has_map: ClassVar[bool] = True

    def __init__(
        self, head: Head, backbone: Backbone, inference: Inference, settings: dict[str, Any]
    ) -> None:
        self.network, self._inference = Classifier(backbone, head), inference
        self.settings, self.learns = settings, settings["learns"]
        self.view = View(settings["size"])
        self.names = [f"backbone_{i}" for i in range(backbone.width)]
        self.names += [f"{LOGIT}_{i}" for i in range(settings["n_classes"])]
        self.key = ""
        self.history: History = []
        self.caveats: tuple[str, ...] = ()
        if not settings["pretrained"]:
            self.caveats = (f"The {settings['name']} backbone had random weights, not pretrained.",)
            log.warning(*self.caveats)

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
        study, chosen = training.study, config.backbone
        with study.stopwatch.stage("Loading weights"):
            backbone = load_backbone(
                chosen.name, chosen.size, chosen.weights, study.store, config.seed
            )

        def read_all(backbone: Backbone) -> tuple[Inference, str, np.ndarray]:
            inference = Inference(backbone, ("features",))
            key = learning.network_key(backbone, [backbone.body.settings, chosen.size])
            return inference, key, read_study(inference, key, study, View(chosen.size))

        inference, key, features = read_all(backbone)
        head, history = train_head(features, key, config, training)
        if chosen.tuned:
            network, history = fine_tune(Classifier(backbone, head), key, config, training)
            backbone, head = network.backbone, network.head
            inference, key, _ = read_all(backbone)
        members = [member.partition(":")[0] for member in names_in(config.classifier.members)]
        settings = {
            "name": chosen.name,
            "size": chosen.size,
            "pretrained": chosen.weights != RANDOM,
            "n_classes": len(study.dataset.classes),
            # Frozen features owe nothing to the labels, and only softmax reads the head.
            "learns": chosen.tuned > 0 or "softmax" in members,
        }
        extractor = cls(head, backbone, inference, settings)
        extractor.key = stage_key(key, learning.network_key(head, settings))
        extractor.history = history
        return extractor

    def extract(self, pixels: np.ndarray) -> Extraction:
        features, cells = read(self._inference, pixels)
        head, backbone = self.network.head, self.network.backbone

        def locate(slopes: np.ndarray, average: bool) -> Iterator[np.ndarray]:
            # The cells are pooled by their mean, so averaging the gradients would change nothing.
            direct, of_logits = np.hsplit(slopes, [backbone.width])
            centres = backbone.cell_centres(len(cells[0]))
            for one, pulls in zip(cells, direct + of_logits @ head.slopes.T, strict=True):
                evidence = np.asarray(_evidence(one, head.mean.get_value(), pulls))
                yield spread_cells(evidence, centres, self.view.size)

        return Extraction(np.hstack([features, head(features)]), locate)

    def save(self, folder: Path) -> None:
        settings = {**self.settings, "body": self.network.backbone.body.settings}
        (folder / "settings.json").write_text(json.dumps(settings))
        save_arrays(folder / "weights", nnx.state(self.network))

    @classmethod
    def load(cls, folder: Path) -> Self:
        settings = json.loads((folder / "settings.json").read_text())
        body = settings.pop("body")

        def make() -> Classifier:
            backbone = Backbone((Dinov2 if settings["name"] == DINOV2 else ConvNet)(**body))
            return Classifier(backbone, Head(np.ones((1, backbone.width)), settings["n_classes"]))

        network = learning.restore(make, folder / "weights")
        inference = Inference(network.backbone, ("features",))
        return cls(network.head, network.backbone, inference, settings)


@jax.jit
def _evidence(cells: Array, usual: Array, slopes: Array) -> Array:
    """Grad-CAM of how the cells depart from the usual. DINOv2's class token has no place in it."""
    channels = cells.shape[-1]
    departures = (cells - usual[:channels])[None]
    return grad_cam(lambda x: x.mean((1, 2)), departures, slopes[None, :channels], average=False)[0]
