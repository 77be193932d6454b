"""`python -m benchmarks.peers.keras_predict MODEL [IMAGE]` predicts, or with no image saves one."""

import sys
from pathlib import Path

import keras

from benchmarks.peers.folders import read_image
from benchmarks.peers.keras_cnn import build, scaled

if __name__ == "__main__":
    file, *images = map(Path, sys.argv[1:])
    if images:
        # A direct call is quicker than `predict`, which would trace the model first.
        print(keras.saving.load_model(file, compile=False)(scaled(read_image(images[0])[None])))
    else:
        build("f32").save(file)
