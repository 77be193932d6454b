"""Paper A's network as an extractor: its training, its features and its maps."""

import functools
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax
import numpy as np
from flax import nnx
from scipy.special import log_softmax

from bt_jax.core import devices
from bt_jax.core.checkpoints import Checkpoints, load_arrays, save_arrays
from bt_jax.core.store import code_key, stage_key
from bt_jax.core.training import History, Recipe, train
from bt_jax.core.views import View
from bt_jax.data.augmentation import Augmentation
from bt_jax.data.feeding import FEEDS, Plan
from bt_jax.explain.gradcam import grad_cam, spread_cells
from bt_jax.nets.inference import Inference
from bt_jax.nets.paper_cnn import PaperCNN
from bt_jax.pipeline.extractors import LOGIT, Extraction

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from bt_jax.pipeline.study import Training

log = logging.getLogger(__name__)

_GPU_CHECKPOINT_SECONDS = 30  # There, an epoch should take less time than saving it.


class CnnExtractor:
    kind: ClassVar[str] = "cnn"
    learns: ClassVar[bool] = True
    has_map: ClassVar[bool] = True

    def __init__(self, network: PaperCNN, settings: dict[str, Any], tap: str) -> None:
        self.network, self.settings, self.tap = network, settings, tap
        self.view = View(settings["size"])
        self.names = [f"cnn_{i}" for i in range(network.tap_widths()[tap])]
        self.names += [f"{LOGIT}_{i}" for i in range(settings["n_classes"])]
        self.key = ""
        self.history: History = []
        self._inference = Inference(network, (tap, "logits"))

    @classmethod
    def outline(cls, config: "ConfigDict") -> list[str]:
        return ["cnn_0", f"{LOGIT}_0"]

    @classmethod
    def fit(cls, config: "ConfigDict", training: "Training") -> Self:
        study, rows = training.study, training.partition
        settings = {**config.cnn, "n_classes": len(study.dataset.classes)}
        tap = settings.pop("tap")  # Either tap reads the same trained network.
        key = stage_key(
            [settings, dict(config.train), dict(config.augment), config.seed],
            [study.fingerprint, rows.train, rows.validation],
            [code_key("core", "data", "nets", "pipeline/extractors"), devices.describe()],
        )
        with study.stopwatch.stage("CNN training") as lap:
            lap.device = "reused from the cache"

            def build(folder: Path) -> None:
                lap.device = devices.describe()
                network = PaperCNN(**settings, rngs=nnx.Rngs(config.seed))
                history = _train(network, config, training, key)
                save_arrays(folder / "weights", nnx.state(network))
                (folder / "history.json").write_text(json.dumps(history))

            folder = study.store.folder("networks", key, build)
        extractor = cls(_restore(settings, folder), settings, tap)
        # Of the weights themselves: on other hardware, the same recipe gives slightly other ones.
        weights = jax.tree.leaves(nnx.state(extractor.network))
        extractor.key = stage_key(key, tap, list(map(np.asarray, weights)))
        extractor.history = json.loads((folder / "history.json").read_text())
        return extractor

    def extract(self, pixels: np.ndarray) -> Extraction:
        columns, activations = self._inference.run(pixels)

        def locate(slopes: np.ndarray, average: bool) -> Iterator[np.ndarray]:
            cells = self._inference.through_head(_GRAD_CAMS[average], activations, slopes)
            centres = self.network.cell_centres()
            return (spread_cells(one, centres, self.view.size) for one in cells)

        return Extraction(columns, locate)

    def save(self, folder: Path) -> None:
        (folder / "settings.json").write_text(json.dumps({**self.settings, "tap": self.tap}))
        save_arrays(folder / "weights", nnx.state(self.network))

    @classmethod
    def load(cls, folder: Path) -> Self:
        settings = json.loads((folder / "settings.json").read_text())
        tap = settings.pop("tap")
        return cls(_restore(settings, folder), settings, tap)


# Made once, because compiled code is looked up by the function's identity.
_GRAD_CAMS = {average: functools.partial(grad_cam, average=average) for average in (False, True)}


def _restore(settings: dict[str, Any], folder: Path) -> PaperCNN:
    graph, shapes = nnx.split(nnx.eval_shape(lambda: PaperCNN(**settings, rngs=nnx.Rngs(0))))
    return nnx.merge(graph, load_arrays(folder / "weights", shapes))


def _train(network: PaperCNN, config: "ConfigDict", training: "Training", key: str) -> History:
    study, rows = training.study, training.partition
    pixels, labels = study.decoded.pixels[View(config.cnn.size)], study.dataset.labels
    settings = config.train.to_dict()
    plan = Plan(
        pixels=pixels[rows.train],
        labels=labels[rows.train],
        augmentation=Augmentation(**config.augment),
        batch_size=settings.pop("batch_size"),
        seed=config.seed,
    )
    feed = FEEDS[settings.pop("feed")](plan)
    held_out, truth = pixels[rows.validation], labels[rows.validation]

    def validate() -> dict[str, float]:
        logits = Inference(network, ("logits",)).outputs(held_out)
        return {
            "validation_loss": -float(log_softmax(logits, 1)[np.arange(len(truth)), truth].mean()),
            "validation_accuracy": float(np.mean(logits.argmax(1) == truth)),
        }

    def report(history: History) -> None:
        last, to_go = history[-1], config.train.epochs - len(history)
        log.info(
            f"Epoch {len(history)}/{config.train.epochs}: loss {last['loss']:.3f}, validation "
            f"accuracy {last['validation_accuracy']:.1%}, {len(rows.train) / last['seconds']:,.0f} "
            f"images/s, about {to_go * last['seconds']:,.0f} s to go"
        )

    interval = 0 if devices.platform() == "cpu" else _GPU_CHECKPOINT_SECONDS
    checkpoints = Checkpoints(training.checkpoints / key, interval)
    recipe = Recipe(**settings)
    return train(
        network,
        feed,
        recipe,
        config.seed,
        validate=validate,
        report=report,
        checkpoints=checkpoints,
    )
