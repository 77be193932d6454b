import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from bt_jax.data.phantoms import draw_slices
from bt_jax.nets import convolution, paper_cnn, winograd
from bt_jax.nets.dropout import draw_seeds, survivors
from bt_jax.nets.inference import Inference
from bt_jax.nets.paper_cnn import PaperCNN
from bt_jax.nets.pooling import relu_pool_dropout
from tests.nets.reference import logits_and_gradients, plain_logits, relative_error, with_biases


def network_for(platform, size):
    network = with_biases(PaperCNN(4, size, seed=0))
    network.platform = platform
    return network


def test_it_has_the_papers_number_of_parameters():
    network = nnx.eval_shape(lambda: PaperCNN(4, seed=0))
    assert sum(leaf.size for leaf in jax.tree.leaves(nnx.state(network))) == 6_548_868


@pytest.mark.parametrize(
    ("platform", "size", "training", "has_bfloat16", "tolerance"),
    [
        ("cpu", 128, True, False, 2e-3),  # A window that is nearly tied may go the other way.
        ("cpu", 128, True, True, 0.2),  # In bfloat16, many do.
        ("cpu", 41, False, True, 1e-4),  # An odd number of cells does not fill Winograd's tiles.
        ("gpu", 48, False, False, 1e-4),
        ("gpu", 48, True, False, 0.2),
    ],
)
def test_tuned_paths_match_plain_layers(
    platform, size, training, has_bfloat16, tolerance, monkeypatch
):
    monkeypatch.setattr(paper_cnn, "has_bfloat16", lambda: has_bfloat16)
    network = network_for(platform, size)
    inputs = (jnp.float32(draw_slices(4, size, 0)[0]), jax.random.key(1) if training else None)
    logits, gradients = logits_and_gradients(PaperCNN.__call__, network, *inputs)
    plain, plain_gradients = logits_and_gradients(plain_logits, network, *inputs)
    assert relative_error(logits, plain) < tolerance / 10
    for actual, expected in zip(gradients, plain_gradients, strict=True):
        assert relative_error(actual, expected) < tolerance


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("bfloat16", 0.012)])
def test_winograd_matches_xlas_convolution_and_its_gradients(dtype, tolerance):
    rng = np.random.default_rng(0)
    shapes = (30, 30, 32), (3, 3, 32, 64), (4, 14, 14, 64)
    x, kernel, slopes = (rng.standard_normal(shape, "f4") for shape in shapes)

    def with_gradients(convolve):
        output, backward = jax.vjp(jax.jit(convolve), np.maximum(x, 0), kernel)
        return output, *backward(slopes)

    ours = with_gradients(lambda x, k: winograd.convolve(x, winograd.transform_kernel(k, dtype)))
    plain = with_gradients(lambda x, k: convolution.direct(x[None], k)[:, 0])
    for actual, expected in zip(ours, plain, strict=True):
        assert relative_error(actual, expected) < tolerance


@pytest.mark.parametrize(("bias", "expected"), [(0.1, [0, 0, 1, 0]), (0.0, [0, 0, 0, 0])])
def test_a_black_background_can_win_a_pooling_window(bias, expected):
    def output(windows):
        return relu_pool_dropout(windows, jnp.float32([bias]), None, 0.0).sum()

    windows = jnp.float32([-1, -1, 0, -1]).reshape(4, 1, 1, 1)
    assert jax.jit(jax.grad(output))(windows).ravel().tolist() == expected


def test_the_gpu_path_leaves_convolutions_to_cudnn():
    graph, weights = nnx.split(network_for("gpu", 48))

    def loss(weights, images, key):
        return nnx.merge(graph, weights)(images, key).sum()

    traced = jax.jit(jax.grad(loss)).trace(weights, jnp.zeros((8, 48, 48)), jax.random.key(0))
    program = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert program.count("stablehlo.convolution") >= 6
    assert "stablehlo.while" not in program and "optimization_barrier" not in program


def test_an_image_gets_the_same_answer_alone_as_in_a_batch():
    inference = Inference(with_biases(PaperCNN(4, 48, seed=0)), ("dense", "logits"))
    images = draw_slices(37, 48, 0)[0]
    images[18], images[36] = images[17], images[17]  # A repeat, which a CPU does not compute.
    together = inference.outputs(images)
    assert len(np.unique(together, axis=0)) == 35
    for i in (0, 17, 18, 36):
        np.testing.assert_array_equal(inference.outputs(images[i : i + 1])[0], together[i])


def test_cell_centres_are_the_middle_of_what_each_cell_sees():
    network = network_for("gpu", 64)
    for conv in network.convs:
        conv.kernel[...], conv.bias[...] = jnp.abs(conv.kernel[...]), 0 * conv.bias[...]
    lines = jnp.eye(64)[:, None, :] * jnp.ones((64, 1))  # Image i lights column i.
    seen = np.asarray(network.trunk(lines)).sum((1, 3)) > 0
    centres = [np.flatnonzero(column).mean() for column in seen.T]
    np.testing.assert_allclose(network.cell_centres(), centres)


def test_dropout_masks_are_fair_and_independent():
    seeds = draw_seeds(jax.random.key(0), 64, 1)[:, 0]
    kept = np.asarray(survivors(seeds, (30, 30, 64), 0.3))
    assert kept.mean() == pytest.approx(0.7, abs=1e-3)
    assert kept.mean(0).std() == pytest.approx(np.sqrt(0.21 / 64), rel=0.02)
    for axis in range(4):
        assert (kept & np.roll(kept, 1, axis)).mean() == pytest.approx(0.49, abs=1.5e-3)


def test_a_feature_that_is_off_still_has_a_gradient_for_maps():
    network, maps = network_for("cpu", 22), jnp.ones((1, 1, 1, 128))
    off = int(np.argmin(network.head(maps)["dense"][0]))
    value, gradient = jax.value_and_grad(lambda m: network.head(m)["dense"][0, off])(maps)
    assert value == 0 and np.abs(gradient).max() > 0


@pytest.mark.parametrize("tap", [*PaperCNN.TAPS, "logits"])
@pytest.mark.parametrize("cells", [1, 4])
def test_a_nudge_has_the_gradient_of_the_whole_head(tap, cells):
    network, rng = network_for("cpu", 48), np.random.default_rng(0)
    maps, nudge = rng.random((3, 4, 4, 128), "f4"), np.zeros((3, cells, cells, 128), "f4")
    drive = network.head(maps)["drive"]
    values, back = jax.vjp(lambda by: network.nudged_head(maps, drive, by)[tap], nudge)
    plain, plain_back = jax.vjp(lambda by: network.head(maps + by)[tap], nudge)
    slopes = rng.standard_normal(plain.shape, "f4")
    assert relative_error(values, plain) < 1e-5
    assert relative_error(back(slopes)[0], plain_back(slopes)[0]) < 1e-5
