"""PyTorch's side of the fast benchmark is the same recipe, and so an independent reference."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from bt_jax.core import devices
from bt_jax.core.muon import muon
from bt_jax.data.augmentation import Augmentation
from bt_jax.data.feeding import Plan, device_feed
from bt_jax.data.phantoms import draw_slices
from bt_jax.nets.residual_cnn import ResidualCNN
from bt_jax.pipeline.config import load_config
from tests.nets.reference import relative_error


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_augmented_logits_and_gradients_match_pytorchs_in_float32(torch):
    from benchmarks.peers import torch_residual

    images, labels = draw_slices(8, 48, 0)
    augmentation = Augmentation(**load_config("configs/fast.py", {}).augment)
    feed = device_feed(Plan(images, labels, augmentation, 8, seed=0))
    rows, matrices, powers = (one[0] for one in next(feed.epoch(0)).inputs)
    peer = torch_residual.build().cpu()
    x = torch_residual.augment(*map(torch.tensor, (images[rows], matrices, powers)))
    expected = peer(x)
    expected.square().sum().backward()

    ours = ResidualCNN(4, 48, seed=0)
    stages = zip(ours.merges, ours.blocks, strict=True)
    layers = [ours.stem, *(one for merge, block in stages for one in (merge, *block)), ours.widen]
    kernels = [one for one in peer.parameters() if one.ndim == 4]
    for layer, kernel in zip(layers, kernels, strict=True):
        layer.kernel.set_value(kernel.detach().numpy().transpose(2, 3, 1, 0))
    ours.output.set_value(peer[-1].weight.detach().numpy().T)
    ours.output_bias.set_value(peer[-1].bias.detach().numpy())
    graph, parameters, statistics = nnx.split(ours, nnx.Param, ...)

    def loss(parameters):
        x = feed.prepare(jnp.asarray(images), (rows, matrices, powers))
        model = nnx.merge(graph, parameters, statistics, copy=True)
        logits = model(x, jnp.ones(len(x)), jax.random.key(0))
        return jnp.square(logits).sum(), logits

    gradients, logits = devices.jit(jax.grad(loss, has_aux=True), keep_barriers=True)(parameters)
    assert relative_error(logits, expected.detach().numpy()) < 0.02
    nnx.update(ours, gradients)
    for layer, kernel in zip(layers, kernels, strict=True):  # Rounding turns some maxima and ReLUs.
        assert relative_error(layer.kernel[...], kernel.grad.numpy().transpose(2, 3, 1, 0)) < 0.25


@pytest.mark.parametrize("shape", [(3, 3, 8, 16), (1, 1, 8, 16)])
def test_muon_matches_the_rounds_on_the_whole_kernel(torch, shape):
    from benchmarks.peers import torch_residual

    kernel, *gradients = np.float32(np.random.default_rng(0).normal(size=(3, *shape)))
    theirs = torch.tensor(kernel).permute(3, 2, 0, 1)
    momentum, optimiser = torch.zeros_like(theirs), muon(4e-3, 0.45)
    state = optimiser.init(kernel)
    for gradient in gradients:
        theirs.grad = torch.tensor(gradient).permute(3, 2, 0, 1)
        torch_residual.muon([theirs], [momentum], torch.float32)
        step, state = jax.jit(optimiser.update)(gradient, state, kernel)
        kernel = kernel + step
    np.testing.assert_allclose(kernel, theirs.permute(2, 3, 1, 0), atol=1e-5)
