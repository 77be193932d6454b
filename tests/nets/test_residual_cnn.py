import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from bt_jax.core import devices
from bt_jax.data.phantoms import draw_slices
from bt_jax.nets import bfloat16
from bt_jax.nets.batch_norm import BatchNorm
from bt_jax.nets.inference import Inference
from bt_jax.nets.residual_cnn import Layer, ResidualCNN
from tests.nets.reference import relative_error

IMAGES = draw_slices(4, 48, 0)[0]


def with_gradients(function, *arguments):
    output, backward = jax.vjp(function, *arguments)
    return output, *backward(jnp.arange(output.size).reshape(output.shape) % 7 - 3.0)


def network(platform="cpu", **settings):
    """The output layer starts at 0, where no other layer would show."""
    model = ResidualCNN(4, 48, **settings, seed=0)
    model.output.set_value(np.random.default_rng(0).normal(size=(256, 4)).astype(np.float32))
    for _, part in nnx.iter_graph(model):
        if isinstance(part, Layer):
            part.platform = platform
    return model


@pytest.mark.parametrize(
    ("shape", "side", "stride"),
    [
        ((6, 12, 12, 16), 3, 1),  # Enough cells to be summed in groups.
        ((1, 1, 1, 8), 3, 1),
        ((3, 5, 5, 8), 1, 1),
        ((3, 6, 6, 8), 2, 2),
        ((2, 16, 16, 1), 8, 4),
    ],
)
@pytest.mark.parametrize("native", [True, False])
def test_products_match_xlas_convolution_and_its_gradients(
    shape, side, stride, native, monkeypatch
):
    monkeypatch.setattr(bfloat16, "has_bfloat16", lambda: native)
    rng = np.random.default_rng(0)  # Small whole numbers, which bfloat16 holds exactly.
    x, kernel = (np.float32(rng.integers(-4, 5, s)) for s in (shape, (side, side, shape[-1], 24)))
    plain = functools.partial(
        jax.lax.conv_general_dilated,
        window_strides=(stride, stride),
        padding="SAME",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
    ours = functools.partial(with_gradients, functools.partial(bfloat16.convolve, stride=stride))
    actual = devices.jit(ours, keep_barriers=True)(x, kernel)
    expected = jax.jit(functools.partial(with_gradients, plain))(x, kernel)
    for one, other in zip(actual, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-3)


def test_batch_norm_matches_flaxs_on_the_batch_without_its_padding():
    rng = np.random.default_rng(0)
    x, scale, bias = (np.float32(rng.normal(2, 3, s)) for s in ((5, 3, 3, 4), 4, 4))

    def ours(x, scale, bias):
        norm = BatchNorm(4)
        norm.scale.set_value(scale), norm.bias.set_value(bias)
        return norm(x, jnp.float32([1, 1, 1, 0, 0]))[:3] + jax.lax.stop_gradient(norm(x[2:], None))

    def flaxs(x, scale, bias):
        norm = nnx.BatchNorm(4, momentum=0.9, rngs=nnx.Rngs(0))
        norm.scale.set_value(scale), norm.bias.set_value(bias)
        return norm(x[:3]) + jax.lax.stop_gradient(norm(x[2:], use_running_average=True))

    actual, expected = (
        jax.jit(with_gradients, static_argnums=0)(one, x, scale, bias) for one in (ours, flaxs)
    )
    for one, other in zip(actual, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-4)


def test_the_gpu_path_is_cudnns_and_trains_on_the_same_logits():
    def logits(platform):
        graph, weights = nnx.split(network(platform))

        def forward(weights):
            return nnx.merge(graph, weights, copy=True)(IMAGES, jnp.ones(4), jax.random.key(0))

        program = jax.jit(forward).trace(weights).lower(lowering_platforms=("cuda",)).as_text()
        return devices.jit(forward, keep_barriers=True)(weights), program

    (on_cpu, _), (on_gpu, program) = logits("cpu"), logits("gpu")
    assert relative_error(on_gpu, on_cpu) < 0.02
    assert "stablehlo.convolution" in program and "stablehlo.gather" not in program


def test_the_mirror_view_averages_the_logits_and_turns_its_map_back():
    def logits_and_evidence(mirror, images):
        inference = Inference(network(mirror=mirror), ("logits",))
        logits, activations = inference.run(images)
        return logits, inference.through_head(evidence, activations, np.ones_like(logits))

    def evidence(nudged, activations, slopes):
        return (jax.vjp(nudged, 0 * activations)[1](slopes)[0] * activations).sum(-1)

    logits, cells = logits_and_evidence(False, np.concatenate([IMAGES, IMAGES[:, :, ::-1]]))
    both_logits, both_cells = logits_and_evidence(True, IMAGES)
    np.testing.assert_allclose(both_logits, (logits[:4] + logits[4:]) / 2, atol=1e-4)
    np.testing.assert_allclose(both_cells, (cells[:4] + cells[4:, :, ::-1]) / 2, atol=1e-4)


def test_cell_centres_are_the_middle_of_what_each_cell_sees():
    model = ResidualCNN(4, 192, standardise=False, mirror=False, seed=0)
    nnx.update(model, jax.tree.map(np.abs, nnx.state(model)))
    seen = jax.jit(jax.grad(lambda image: model.trunk(image)[0, 5, 6].sum()))(
        jnp.ones((1, 192, 192))
    )
    rows, columns = np.nonzero(seen[0])
    assert (rows.mean(), columns.mean()) == tuple(model.cell_centres()[[5, 6]])
