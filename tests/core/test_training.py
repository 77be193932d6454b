import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from bt_jax.classifiers.perceptron import Perceptron
from bt_jax.core.checkpoints import Checkpoints
from bt_jax.core.errors import UserError
from bt_jax.core.feeds import Feed, count_steps, deal_chunks
from bt_jax.core.training import Recipe, train
from tests.commands import ROOT

TABLE = np.random.default_rng(0).normal(size=(23, 5)).astype(np.float32)
LABELS = (TABLE[:, 0] > 0).astype(int)


def chunks(epoch):
    return deal_chunks(LABELS, 5, 2, np.random.default_rng(epoch))


FEED = Feed(count_steps(23, 5), lambda n: (c._replace(inputs=TABLE[c.inputs]) for c in chunks(n)))


def network():
    return Perceptron([(5, 8), (8, 2)], seed=0)


def weights(model):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(nnx.state(model))])


def test_an_epoch_weighs_each_row_once():
    rows = np.concatenate([chunk.inputs[chunk.weights > 0] for chunk in chunks(0)])
    assert sorted(rows) == list(range(23))


def test_it_matches_a_plain_loop_over_unpadded_batches():
    ours, plain = network(), network()
    history = train(ours, FEED, Recipe(epochs=2, learning_rate=0.01), seed=0)
    optimiser = nnx.Optimizer(plain, optax.adam(0.01, eps=1e-7), wrt=nnx.Param)

    def loss(model, rows):
        logits = model(TABLE[rows])
        return optax.softmax_cross_entropy_with_integer_labels(logits, LABELS[rows]).mean()

    for epoch in range(2):
        order, total = np.random.default_rng(epoch).permutation(23), 0
        for rows in np.split(order, range(5, 23, 5)):
            value, gradients = nnx.value_and_grad(loss)(plain, rows)
            optimiser.update(plain, gradients)
            total += float(value) * len(rows)
        assert history[epoch]["loss"] == pytest.approx(total / 23, rel=1e-4)
    np.testing.assert_allclose(weights(ours), weights(plain), atol=1e-5)


def test_a_network_keeps_its_running_statistics():
    class Normalised(nnx.Module):
        def __init__(self):
            self.norm = nnx.BatchNorm(5, momentum=0.5, rngs=nnx.Rngs(0))

        def __call__(self, x, key):
            return self.norm(x + 10)[:, :2]

    model = Normalised()
    train(model, FEED, Recipe(epochs=3), seed=0)
    np.testing.assert_allclose(model.norm.mean[...], 10, atol=1.5)


def test_a_nan_loss_stops_training_and_leaves_a_checkpoint_that_resumes(tmp_path):
    def poisoned(epoch):
        scale = jnp.nan if epoch == 2 else 1
        return (chunk._replace(inputs=chunk.inputs * scale) for chunk in FEED.epoch(epoch))

    recipe = Recipe(epochs=4, schedule="one_cycle")
    with pytest.raises(UserError, match=r"NaN .* epoch 3\. Lower the learning rate"):
        train(network(), Feed(5, poisoned), recipe, 0, checkpoints=Checkpoints(tmp_path))
    assert [folder.name for folder in tmp_path.iterdir()] == ["epoch-000002"]
    resumed, unbroken, reported = network(), network(), []
    train(resumed, FEED, recipe, 0, checkpoints=Checkpoints(tmp_path), report=reported.append)
    train(unbroken, FEED, recipe, 0)
    assert len(reported) == 2
    np.testing.assert_array_equal(weights(resumed), weights(unbroken))


CNN_ON_DEVICES = """
import sys, numpy as np
from flax import nnx
from bt_jax.core.training import Recipe, train
from bt_jax.data.augmentation import Augmentation
from bt_jax.data.feeding import Plan, device_feed
from bt_jax.data.phantoms import draw_slices
from bt_jax.nets.inference import Inference
from bt_jax.nets.paper_cnn import PaperCNN
images, labels = draw_slices(17, 64, 0)
network = PaperCNN(4, 64, rngs=nnx.Rngs(0))
train(network, device_feed(Plan(images, labels, Augmentation(10), 7, 0)), Recipe(1, 1e-4), 0)
np.save(sys.argv[1], Inference(network, ("logits",)).outputs(images))
"""


def test_four_devices_match_one_on_a_batch_that_does_not_divide(tmp_path):
    for n in "14":
        command = [sys.executable, "-c", CNN_ON_DEVICES, tmp_path / n]
        subprocess.run(command, cwd=ROOT, env=os.environ | {"JAX_NUM_CPU_DEVICES": n}, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "4.npy"), np.load(tmp_path / "1.npy"), atol=1e-4)
