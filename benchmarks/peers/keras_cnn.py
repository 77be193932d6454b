"""Paper A's network in Keras, on TensorFlow."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf


def build(precision: str, compiled: bool = False) -> keras.Model:
    keras.config.set_dtype_policy({"f32": "float32", "bf16": "mixed_bfloat16"}[precision])
    layers = keras.layers
    stack = [layers.Input((128, 128, 1))]
    for channels in (32, 64, 128):
        stack += [layers.Conv2D(channels, 3, activation="relu"), layers.MaxPool2D()]
        stack += [layers.Dropout(0.3)]
    stack += [layers.Flatten()]
    for units in (256, 128):
        stack += [layers.Dense(units, activation="relu"), layers.Dropout(0.5)]
    model = keras.Sequential([*stack, layers.Dense(4, activation="softmax", dtype="float32")])
    model.compile("adam", "sparse_categorical_crossentropy", jit_compile=compiled)
    return model


def epoch(
    images: np.ndarray, labels: np.ndarray, held_out: np.ndarray, precision: str, compiled: bool
) -> Callable[[], Any]:
    model = build(precision, compiled)
    ready, validation = (batches((scaled(x), labels[: len(x)]), 32) for x in (images, held_out))
    return lambda: model.fit(ready, validation_data=validation, verbose=0, shuffle=False).history


def inference(images: np.ndarray, batch: int, precision: str, compiled: bool) -> Callable[[], Any]:
    model, inputs = build(precision, compiled), batches(scaled(images), batch)
    return lambda: model.predict(inputs, verbose=0)


def batches(arrays: Any, size: int) -> tf.data.Dataset:
    return prefetched(tf.data.Dataset.from_tensor_slices(arrays).batch(size).cache())


def prefetched(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Without the autotuner, for whose sleeping thread Keras would often wait after an epoch."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.prefetch(2).with_options(options)


def scaled(images: np.ndarray) -> np.ndarray:
    return images[..., None].astype(np.float32) / 255
