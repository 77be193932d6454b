"""What can be known of the GPU path without a GPU: the programs that it would be given."""

import jax
import numpy as np
import pytest

from bt_jax.core import devices, training
from bt_jax.data.augmentation import Augmentation
from bt_jax.data.feeding import Plan, device_feed
from bt_jax.nets.paper_cnn import PaperCNN
from bt_jax.selection import Objective, Problem, gwo, knn, nb, searching


def for_cuda(compiled, *arguments):
    program = compiled.trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()
    assert not any(word in program for word in ("callback", "infeed", "outfeed"))
    return program


def test_an_epoch_is_one_call_with_the_pixels_on_the_device(monkeypatch):
    monkeypatch.setattr(devices, "platform", lambda: "gpu")
    pixels, labels = np.zeros((1000, 48, 48), np.uint8), np.arange(1000) % 4
    feed = device_feed(Plan(pixels, labels, Augmentation(rotation=20), batch_size=32, seed=0))
    (chunk,) = feed.epoch(0)
    assert sum(array.nbytes for array in jax.tree.leaves(chunk)) < pixels.nbytes / 50

    network, recipe = PaperCNN(4, 48, seed=0), training.Recipe(epochs=1)
    step, state = training.first_step(network, training.cross_entropy, recipe)
    arguments = (state, feed.resident, chunk, np.zeros(32, np.float32), np.zeros(3, np.uint32))
    program = for_cuda(training._compile(step, feed.prepare), *arguments)
    convolutions = [line for line in program.splitlines() if "stablehlo.convolution" in line]
    assert len(convolutions) == 8 and all("xbf16>" in line for line in convolutions)
    assert program.count("stablehlo.while") == 1


@pytest.mark.parametrize("fitness", [knn, nb], ids=["knn", "nb"])
def test_a_whole_search_is_one_call(fitness):
    rows = np.arange(100)
    problem = Problem.from_table(np.random.default_rng(0).random((100, 8)), rows % 2, rows % 5)
    plan = searching._Plan(gwo(), (20, 8), n_iter=50, max_size=8, size_weight=0.01)
    arguments = (plan, fitness, Objective(fitness, problem).prepared, searching._draw(plan, [0]))
    assert "stablehlo.dot_general" in for_cuda(searching._run_compiled, *arguments)
