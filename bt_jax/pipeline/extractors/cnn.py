"""A CNN trained from scratch, as an extractor: its training, its features and its maps."""

import functools
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from flax import nnx

from bt_jax.core.checkpoints import save_arrays
from bt_jax.core.errors import UserError
from bt_jax.core.training import History, cross_entropy
from bt_jax.core.views import View
from bt_jax.explain.gradcam import grad_cam, spread_cells
from bt_jax.nets import residual_cnn
from bt_jax.nets.inference import Inference
from bt_jax.nets.paper_cnn import FIELD, PaperCNN
from bt_jax.nets.residual_cnn import STRIDE, ResidualCNN
from bt_jax.pipeline.extractors import LOGIT, Extraction, learning
from bt_jax.pipeline.limits import BELOW_ONE, check_choices, check_ranges

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from bt_jax.pipeline.study import Training

Network = PaperCNN | ResidualCNN

_OBJECTIVES = {"paper": cross_entropy, "residual": residual_cnn.objective}
_RANGES = {
    "cnn.size": (FIELD, 1024),
    "cnn.conv_dropout": (0, BELOW_ONE),
    "cnn.dense_dropout": (0, BELOW_ONE),
}


class CnnExtractor:
    kind: ClassVar[str] = "cnn"
    has_map: ClassVar[bool] = True
    own_map: ClassVar[bool] = False
    learns = True
    notes: tuple[str, ...] = ()

    def __init__(self, network: Network, settings: dict[str, Any], tap: str) -> None:
        self.network, self.settings, self.tap = network, settings, tap
        self.view = View(settings["size"])
        self.names = [f"cnn_{i}" for i in range(network.tap_widths()[tap])]
        self.names += [f"{LOGIT}_{i}" for i in range(settings["n_classes"])]
        self.key = ""
        self.history: History = []
        self._inference = Inference(network, (tap, "logits"))

    @classmethod
    def outline(cls, config: "ConfigDict") -> list[str]:
        check_ranges(config, _RANGES)
        check_choices(config, {"cnn.network": _OBJECTIVES, "cnn.tap": PaperCNN.TAPS})
        if config.cnn.network == "residual" and config.cnn.size % STRIDE:
            raise UserError(
                f"--config.cnn.size is {config.cnn.size}. The residual network needs a multiple of "
                f"{STRIDE}, such as {config.cnn.size // STRIDE * STRIDE + STRIDE}."
            )
        learning.check_training(config)
        return ["cnn_0", f"{LOGIT}_0"]

    @classmethod
    def fit(cls, config: "ConfigDict", training: "Training") -> Self:
        study, view = training.study, View(config.cnn.size)
        settings = {**config.cnn, "n_classes": len(study.dataset.classes)}
        tap = settings.pop("tap")  # Either tap reads the same trained network.
        if config.cnn.network == "residual":
            settings["mirror"] = config.augment.flip  # Without flips, left and right may matter.

        def prepare() -> learning.Lesson:
            network = _build(**settings, seed=config.seed)
            held_out = study.decoded.pixels[view][training.partition.validation]

            def validation_logits() -> np.ndarray:
                # With the usual tap, so that the export of features finds its code compiled.
                columns = Inference(network, ("dense", "logits")).outputs(held_out)
                return columns[:, -settings["n_classes"] :]

            feed = learning.image_feed(config, training, view)
            return learning.Lesson(
                network, feed, validation_logits, _OBJECTIVES[settings["network"]]
            )

        learned = learning.learn("CNN training", settings, config, training, prepare)
        extractor = cls(_restore(settings, learned.weights), settings, tap)
        extractor.key = learning.network_key(extractor.network, [settings, tap])
        extractor.history = learned.history
        return extractor

    def extract(self, pixels: np.ndarray) -> Extraction:
        columns, kept = self._inference.run(pixels)

        def locate(slopes: np.ndarray, average: bool) -> np.ndarray:
            cells = self._inference.through_head(_GRAD_CAMS[average], kept, slopes)
            return spread_cells(cells, self.network.cell_centres(), self.view.size)

        return Extraction(columns, locate)

    def save(self, folder: Path) -> None:
        (folder / "settings.json").write_text(json.dumps({**self.settings, "tap": self.tap}))
        save_arrays(folder / "weights", nnx.state(self.network))

    @classmethod
    def load(cls, folder: Path) -> Self:
        settings = json.loads((folder / "settings.json").read_text())
        tap = settings.pop("tap")
        return cls(_restore(settings, folder / "weights"), settings, tap)


# Made once, because compiled code is looked up by the function's identity.
_GRAD_CAMS = {average: functools.partial(grad_cam, average=average) for average in (False, True)}


def _build(network: str, **settings: Any) -> Network:
    return (ResidualCNN if network == "residual" else PaperCNN)(**settings)


def _restore(settings: dict[str, Any], weights: Path) -> Network:
    return learning.restore(lambda: _build(**settings, seed=0), weights)
