"""Paper B's small dense network."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import clone

from bt_jax.classifiers.base import Standardising
from bt_jax.core import devices
from bt_jax.core.feeds import Chunk, Feed, count_steps, deal_chunks
from bt_jax.core.process import importing

_CHUNK_STEPS = 32
_WIDTH_STEP = 64  # Inputs are padded to a multiple, so that similar tables share compiled code.


class Ann(Standardising):
    """ReLU layers on standardised features. For two classes its softmax is the paper's sigmoid."""

    def __init__(
        self,
        hidden: Sequence[int] = (64, 32),
        learning_rate: float = 1e-3,
        epochs: int = 20,
        batch_size: int = 32,
        random_state: int = 0,
    ) -> None:
        self.hidden = hidden
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.batch_size = batch_size
        self.random_state = random_state

    def rehearse(self, n_classes: int) -> None:
        """The code serves any number of rows, and as many columns as a selector usually keeps."""
        labels = np.arange(2 * n_classes) % n_classes
        clone(self).set_params(epochs=1).fit(labels[:, None], labels)

    def fit(self, X: Any, y: Any) -> Self:
        with importing():
            from bt_jax.classifiers.perceptron import Perceptron
            from bt_jax.core.training import Recipe, train

        X, labels = self._check_training(X, y)
        spare = ((0, 0), (0, -X.shape[1] % _WIDTH_STEP))
        table = np.pad(X, spare).astype(np.float32)

        def epoch(number: int) -> Iterator[Chunk]:
            rng = np.random.default_rng([self.random_state, number])
            for chunk in deal_chunks(labels, self.batch_size, _CHUNK_STEPS, rng):
                yield chunk._replace(inputs=table[chunk.inputs])

        widths = [table.shape[1], *self.hidden, len(self.classes_)]
        network = Perceptron(list(itertools.pairwise(widths)), self.random_state)
        feed = Feed(count_steps(len(X), self.batch_size), epoch)
        with devices.on_one_device():
            train(network, feed, Recipe(self.epochs, self.learning_rate), self.random_state)
        self.device_ = devices.platform()
        self.kernels_, self.biases_ = network.weights()
        self.kernels_[0] = self.kernels_[0][: X.shape[1]]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        # In NumPy: a network this small runs in less time than JAX takes to compile it.
        # Rows lie on the last axis, along which NumPy is fastest.
        x = self._check_rows(X).T
        for depth, (kernel, bias) in enumerate(zip(self.kernels_, self.biases_, strict=True)):
            x = kernel.T @ (np.maximum(x, 0, out=x) if depth else x)
            x += bias[:, None]
        return softmax(x, axis=0).T
