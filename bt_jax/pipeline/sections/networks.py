"""Networks that are trained from scratch."""

from ml_collections.config_dict import ConfigDict, create


def add(config: ConfigDict) -> None:
    config.cnn = create(
        size=128,
        tap="dense",  # The last hidden layer's 128 values, or "conv" for the 25,088 before it.
        conv_dropout=0.1,
        dense_dropout=0.5,
        standardise=True,  # Each image to mean 0 and deviation 1. Otherwise it runs from 0 to 1.
    )
    config.train = create(
        epochs=30,
        batch_size=32,
        learning_rate=1e-3,
        schedule="one_cycle",  # Or "constant".
        weight_decay=0.05,
        label_smoothing=0.1,
        feed="tf.data",  # Or "device", which augments there and needs no TensorFlow.
    )
    config.augment = create(
        rotation=10.0,  # Degrees.
        shift=0.05,  # A share of the side.
        shear=0.0,  # Degrees.
        zoom=0.1,
        flip=True,
    )
