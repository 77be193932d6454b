"""Paper A in Keras and XGBoost: `python -m benchmarks.peers.keras_job DATA OUTPUT EPOCHS`.

Files are decoded once, and not in every epoch. It writes no checkpoint and no report.
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from PIL import Image
from xgboost import XGBClassifier

from benchmarks.peers.folders import read_classes
from benchmarks.peers.keras_cnn import batches, build, prefetched, scaled

_MAP_LAYER, _FEATURE_LAYER = 7, -3


def main(data: Path, output: Path, epochs: int) -> None:
    (images, labels), (test, truth) = (
        read_classes(data / side) for side in ("Training", "Testing")
    )
    images, test = scaled(images), scaled(test)
    is_held = np.random.default_rng(0).permutation(len(images)) < len(images) // 5
    generator = tf.keras.preprocessing.image.ImageDataGenerator(
        rotation_range=20,
        width_shift_range=0.2,
        height_shift_range=0.2,
        shear_range=0.2,
        zoom_range=0.2,
        horizontal_flip=True,
    )
    flow = generator.flow(images[~is_held], labels[~is_held], batch_size=32)
    kinds = (tf.TensorSpec((None, *images.shape[1:])), tf.TensorSpec((None,), tf.int64))
    model = build("f32")
    model.fit(
        prefetched(tf.data.Dataset.from_generator(lambda: flow, output_signature=kinds)),
        steps_per_epoch=len(flow),
        validation_data=batches((images[is_held], labels[is_held]), 32),
        epochs=epochs,
        shuffle=False,  # The generator does.
        verbose=2,  # A line for each epoch, at which the other side takes its turn.
    )
    extractor = keras.Sequential(model.layers[: _FEATURE_LAYER + 1])
    trees = XGBClassifier(n_estimators=100, learning_rate=0.01, max_depth=3, max_bin=64)
    trees.fit(extractor.predict(batches(images, 32), verbose=0), labels)
    features = extractor.predict(batches(test, 32), verbose=0)
    print(f"Accuracy {trees.score(features, truth):.1%}")

    @tf.function
    def grad_cam(batch: tf.Tensor) -> tf.Tensor:
        maps = keras.Sequential(model.layers[: _MAP_LAYER + 1])(batch)
        with tf.GradientTape() as tape:
            tape.watch(maps)
            score = tf.reduce_max(keras.Sequential(model.layers[_MAP_LAYER + 1 :])(maps), 1)
        weights = tf.reduce_mean(tape.gradient(score, maps), (1, 2), keepdims=True)
        heat = tf.nn.relu(tf.reduce_sum(weights * maps, 3, keepdims=True))
        return tf.image.resize(heat / (tf.reduce_max(heat, (1, 2), True) + 1e-12), (128, 128))

    heat = np.concatenate([grad_cam(test[i : i + 32]) for i in range(0, len(test), 32)])
    output.mkdir()
    sheet = np.hstack(list(127 * (test + heat)[:12, ..., 0]))
    Image.fromarray(sheet.astype(np.uint8)).save(output / "maps.png")
    model.save(output / "model.keras")
    trees.save_model(output / "trees.ubj")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
