import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from bt_jax.classifiers.perceptron import Perceptron
from bt_jax.core.affine import Affine
from bt_jax.core.checkpoints import Checkpoints
from bt_jax.core.errors import UserError
from bt_jax.core.feeds import Feed, count_steps, deal_chunks
from bt_jax.core.training import Recipe, train
from bt_jax.nets.wide_linear import wide_linear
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
    assert sorted(folder.name for folder in tmp_path.iterdir()) == ["epoch-000002"]
    resumed, unbroken, reported = network(), network(), []
    train(resumed, FEED, recipe, 0, checkpoints=Checkpoints(tmp_path), report=reported.append)
    train(unbroken, FEED, recipe, 0)
    assert len(reported) == 2
    np.testing.assert_array_equal(weights(resumed), weights(unbroken))


def test_a_full_disk_refuses_a_checkpoint_and_keeps_the_last(tmp_path, monkeypatch):
    checkpoints, state = Checkpoints(tmp_path), {"kernel": TABLE}
    history = []
    with checkpoints.saving(state, history):
        history.append({})
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=TABLE.nbytes - 1))
    with pytest.raises(OSError, match="no room"), checkpoints.saving(state, history):
        history.append({})
    assert checkpoints.restore(state)[1] == [{}]


def test_a_small_matrix_that_xla_shares_out_is_compiled_once(caplog):
    class Wide(nnx.Module):
        def __init__(self):
            self.layer = Affine((2048, 256), np.random.default_rng(0))

        def __call__(self, x, key):
            return wide_linear(self.layer, jnp.pad(x, ((0, 0), (0, 2043))))[:, :2]

    with jax.log_compiles():
        train(Wide(), FEED, Recipe(epochs=2), seed=0)
    assert caplog.text.count("Compiling jit(run_chunk)") == 1


# Trains for two epochs, unless the folder has the first one's checkpoint, which it keeps.
CNNS_ON_DEVICES = """
import sys, numpy as np
from contextlib import nullcontext
from pathlib import Path
from flax import nnx
from bt_jax.core.checkpoints import Checkpoints
from bt_jax.core.training import Recipe, cross_entropy, train
from bt_jax.data.augmentation import Augmentation
from bt_jax.data.feeding import Plan, device_feed
from bt_jax.data.phantoms import draw_slices
from bt_jax.nets.inference import Inference
from bt_jax.nets.paper_cnn import PaperCNN
from bt_jax.nets.residual_cnn import ResidualCNN, objective

class First(Checkpoints):
    def saving(self, state, history):
        return nullcontext() if history else super().saving(state, history)

folder, devices = Path(sys.argv[1]), sys.argv[2]
images, labels = draw_slices(17, 64, 0)
feed = device_feed(Plan(images, labels, Augmentation(10), 7, 0))
for name, network, loss, optimiser in [
    ("paper", PaperCNN(4, 64, seed=0), cross_entropy, "adamw"),
    ("residual", ResidualCNN(4, 64, seed=0), objective, "muon"),
]:
    recipe, first, ran = Recipe(2, 1e-4, optimiser=optimiser), First(folder / name), []
    *_, last = train(network, feed, recipe, 0, objective=loss, checkpoints=first, report=ran.append)
    features = Inference(network, ("dense", "logits")).outputs(images)
    np.savez(folder / f"{name}-{devices}", features=features, loss=last["loss"], ran=len(ran))
"""


def test_four_devices_resume_and_match_one_on_a_batch_that_does_not_divide(tmp_path):
    for n in "14":
        command = [sys.executable, "-c", CNNS_ON_DEVICES, tmp_path, n]
        subprocess.run(command, cwd=ROOT, env=os.environ | {"JAX_NUM_CPU_DEVICES": n}, check=True)
    # Sums in another order may round the other way in bfloat16.
    for name, tolerance in (("paper", 1e-4), ("residual", 1e-2)):
        one, four = (np.load(tmp_path / f"{name}-{n}.npz") for n in "14")
        assert (one["ran"], four["ran"]) == (2, 1)
        np.testing.assert_allclose(four["features"], one["features"], atol=tolerance)
        np.testing.assert_allclose(four["loss"], one["loss"], atol=1e-4)
