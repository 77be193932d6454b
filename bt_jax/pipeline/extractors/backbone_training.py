"""Trains a backbone's head on stored features, and then, if asked, the backbone with it."""

import copy
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Array, Float

from bt_jax.core.feeds import Feed, count_steps, deal_chunks
from bt_jax.core.training import History
from bt_jax.core.views import View
from bt_jax.nets.backbones.network import Classifier, Head
from bt_jax.nets.backbones.reader import Reader
from bt_jax.pipeline.extractors import learning

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from bt_jax.pipeline.study import Training


def train_head(
    features: Float[np.ndarray, "row feature"], key: str, config: "ConfigDict", training: "Training"
) -> tuple[Head, History]:
    """`key` is that of the backbone that gave the features."""
    rows, data, batch_size = training.partition, training.study.dataset, config.train.batch_size
    examples, labels, held_out = features[rows.train], data.labels[rows.train], rows.validation
    head = Head(examples, len(data.classes))
    steps = count_steps(len(labels), batch_size)
    feed = Feed(
        steps,
        lambda epoch: iter(
            deal_chunks(labels, batch_size, steps, np.random.default_rng([config.seed, epoch]))
        ),
        prepare=_take,
        resident=examples,
    )
    lesson = learning.Lesson(head, feed, lambda: np.asarray(head(features[held_out])))
    learned = learning.learn("Head training", key, config, training, lambda: lesson)
    return learning.restore(lambda: copy.deepcopy(head), learned.weights), learned.history


def fine_tune(
    network: Classifier, key: str, config: "ConfigDict", training: "Training"
) -> tuple[Classifier, History]:
    """Starts from a trained head, because a fresh one's errors would damage the features."""
    view, tuning = View(config.backbone.size), copy.deepcopy(config)
    tuning.train.learning_rate = config.backbone.learning_rate
    settings = [key, config.backbone.tuned, config.train.learning_rate]

    def prepare() -> learning.Lesson:
        network.backbone.keep_trainable(config.backbone.tuned)
        held_out = training.study.decoded.pixels[view][training.partition.validation]

        def validation_logits() -> np.ndarray:
            return np.asarray(network.head(Reader(network.backbone).features(held_out)))

        feed = learning.image_feed(config, training, view)
        return learning.Lesson(network, feed, validation_logits)

    learned = learning.learn("Fine-tuning", settings, tuning, training, prepare)
    return learning.restore(lambda: copy.deepcopy(network), learned.weights), learned.history


def _take(features: Array, rows: Array) -> Array:
    return features[rows]
