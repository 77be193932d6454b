"""What every extractor that trains a network shares: checks, the cached stage, and the feed."""

import importlib.util
import json
import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from flax import nnx
from scipy.special import log_softmax

from bt_jax.core import devices
from bt_jax.core.checkpoints import Checkpoints, load_arrays, save_arrays
from bt_jax.core.curves import Curve, announce
from bt_jax.core.errors import UserError
from bt_jax.core.feeds import Feed
from bt_jax.core.optimisers import OPTIMISERS
from bt_jax.core.store import code_key, stage_key
from bt_jax.core.training import (
    SCHEDULES,
    History,
    Objective,
    Recipe,
    cross_entropy,
    train,
)
from bt_jax.core.views import View
from bt_jax.data.augmentation import Augmentation
from bt_jax.data.feeding import FEEDS, Plan
from bt_jax.pipeline.limits import BELOW_ONE, check_choices, check_ranges

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from bt_jax.pipeline.study import Training

log = logging.getLogger(__name__)


_GPU_CHECKPOINT_SECONDS = 30  # There, an epoch should take less time than saving it.
_RANGES = {
    "train.epochs": (1, 100_000),
    "train.batch_size": (1, 4096),
    "train.learning_rate": (0, math.inf),
    "train.weight_decay": (0, math.inf),
    "train.label_smoothing": (0, BELOW_ONE),
    "augment.rotation": (0, 180),
    "augment.shift": (0, BELOW_ONE),
    "augment.shear": (0, 60),
    "augment.zoom": (0, BELOW_ONE),
    "augment.contrast": (0, 2),
}


class Lesson(NamedTuple):
    """What a network is trained with. It is made only if the store lacks the result."""

    network: nnx.Module
    feed: Feed
    validation_logits: Callable[[], np.ndarray]  # Of the network as it then stands.
    objective: Objective = cross_entropy


class Learned(NamedTuple):
    weights: Path  # For `restore`.
    history: History


def check_training(config: "ConfigDict") -> None:
    check_ranges(config, _RANGES)
    check_choices(
        config, {"train.schedule": SCHEDULES, "train.feed": FEEDS, "train.optimiser": OPTIMISERS}
    )
    if config.train.feed == "tf.data" and not importlib.util.find_spec("tensorflow"):
        raise UserError(
            "TensorFlow is not installed. Install it, or add --config.train.feed=device."
        )


def learn(
    stage: str,
    settings: Any,
    config: "ConfigDict",
    training: "Training",
    prepare: Callable[[], Lesson],
) -> Learned:
    """Trains by `config.train`, or finds the result stored. `settings` is all else that counts."""
    study, rows = training.study, training.partition
    key = stage_key(
        [stage, settings, dict(config.train), dict(config.augment), config.seed],
        [study.fingerprint, rows.train, rows.validation],
        [code_key("core", "data", "nets", "pipeline/extractors"), devices.platform()],
    )
    curve = Curve(stage, key, config.train.epochs, [])

    def build(folder: Path) -> None:
        announce(curve)
        lesson = prepare()
        history = _train(lesson, config, training, curve)
        save_arrays(folder / "weights", nnx.state(lesson.network))
        (folder / "history.json").write_text(json.dumps(history))

    folder = study.stored(stage, "networks", key, build)
    history = json.loads((folder / "history.json").read_text())
    announce(curve._replace(history=history))
    return Learned(folder / "weights", history)


def restore[Network: nnx.Module](make: Callable[[], Network], weights: Path) -> Network:
    """The network that `make` would build, with saved weights in place of fresh ones."""
    graph, shapes = nnx.split(nnx.eval_shape(make))
    return nnx.merge(graph, load_arrays(weights, shapes))


def network_key(network: nnx.Module, settings: Any) -> str:
    """Of the weights themselves: on other hardware, the same recipe gives slightly other ones."""
    weights = list(map(np.asarray, jax.tree.leaves(nnx.state(network))))
    return stage_key(settings, weights, code_key("nets", "pipeline/extractors"))


def image_feed(config: "ConfigDict", training: "Training", view: View) -> Feed:
    """The training rows under `view`, augmented."""
    study, rows = training.study, training.partition.train
    plan = Plan(
        pixels=study.decoded.pixels[view][rows],
        labels=study.dataset.labels[rows],
        augmentation=Augmentation(**config.augment),
        batch_size=config.train.batch_size,
        seed=config.seed,
    )
    return FEEDS[config.train.feed](plan)


def recipe_of(config: "ConfigDict") -> Recipe:
    return Recipe(**{k: v for k, v in config.train.items() if k not in ("batch_size", "feed")})


def _train(lesson: Lesson, config: "ConfigDict", training: "Training", curve: Curve) -> History:
    rows = training.partition
    truth = training.study.dataset.labels[rows.validation]

    def validate() -> dict[str, float]:
        logits = lesson.validation_logits()
        return {
            "validation_loss": -float(log_softmax(logits, 1)[np.arange(len(truth)), truth].mean()),
            "validation_accuracy": float(np.mean(logits.argmax(1) == truth)),
        }

    def report(history: History) -> None:
        last, to_go = history[-1], config.train.epochs - len(history)
        # The first epoch compiles, which on a GPU takes a hundred times as long as it runs.
        forecast = f", about {to_go * last['seconds']:,.0f} s to go" if len(history) > 1 else ""
        log.info(
            f"Epoch {len(history)}/{config.train.epochs}: loss {last['loss']:.3f}, validation "
            f"accuracy {last['validation_accuracy']:.1%}, {len(rows.train) / last['seconds']:,.0f} "
            f"images/s{forecast}"
        )
        announce(curve._replace(history=history))

    interval = 0 if devices.platform() == "cpu" else _GPU_CHECKPOINT_SECONDS
    return train(
        lesson.network,
        lesson.feed,
        recipe_of(config),
        config.seed,
        objective=lesson.objective,
        validate=validate,
        report=report,
        checkpoints=Checkpoints(training.checkpoints / curve.key, interval),
    )
