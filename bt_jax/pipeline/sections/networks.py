"""Networks that are trained from scratch."""

from ml_collections.config_dict import ConfigDict, create


def add(config: ConfigDict) -> None:
    config.cnn = create(
        network="paper",  # Paper A's, or "residual", which needs a size that 16 divides.
        size=128,
        tap="dense",  # The features that the output layer reads, or "conv" for the last whole map.
        conv_dropout=0.1,
        dense_dropout=0.5,
        standardise=True,  # Each image to mean 0 and deviation 1. Otherwise it runs from 0 to 1.
    )
    config.train = create(
        epochs=30,
        batch_size=32,
        optimiser="adamw",  # Or "muon", for the convolutions, with AdamW for the rest.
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
        flip=True,  # The residual network then also sees each image's mirror as it predicts.
        contrast=0.0,  # The spread of log gamma, for the cnn and for fine-tuning a backbone.
        graded=False,  # Each image gets a random share of these ranges, so most change little.
    )
