import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from bt_jax.core import devices
from bt_jax.core.errors import UserError
from bt_jax.core.store import Store, cache_folder
from bt_jax.nets import bfloat16
from bt_jax.nets.backbones import reader, windows
from bt_jax.nets.backbones.catalogue import ARCHITECTURES
from bt_jax.nets.backbones.convnet import ConvNet, Step
from bt_jax.nets.backbones.loading import RANDOM, load_backbone
from bt_jax.nets.backbones.network import Backbone, Classifier, Head
from bt_jax.nets.backbones.reader import Reader
from bt_jax.nets.weights import weights_folder
from bt_jax.pipeline.extractors.backbone import BackboneExtractor
from tests.backbones.make_reference import DOWNLOADED, REFERENCE, SIZE, picture, summary

# What Keras's `summary` prints as trainable, without the top.
PARAMETERS = {"efficientnet_b5": 28_340_784, "vgg19": 20_024_384, "xception": 20_806_952}
# As shares of the largest sum. PyTorch's own bfloat16 is as far from its float32.
FLOAT32_TOLERANCE = 1e-4
BFLOAT16_TOLERANCES = dict.fromkeys(DOWNLOADED, 0.03) | {"inception_v3": 0.05, "resnet50": 0.1}
UNOPTIMISED = {"xla_backend_optimization_level": 0}  # Quicker, for what runs only once.


def load(name):
    if name in DOWNLOADED:
        try:
            weights_folder(ARCHITECTURES[name].weights)
        except UserError as error:
            pytest.skip(str(error))
    weights = None if name in DOWNLOADED else RANDOM
    return load_backbone(name, SIZE, weights, Store(cache_folder()), 0, "float32")


@pytest.mark.parametrize("name", DOWNLOADED)
def test_features_match_pytorch_and_maps_find_what_differs(name):
    backbone = load(name)
    expected = np.array(json.loads(REFERENCE.read_text())[name])

    def error(features):
        return np.abs(summary(features[0]) - expected).max() / np.abs(expected).max()

    plain = jax.jit(lambda one, x: one.features(one.trunk(x)), compiler_options=UNOPTIMISED)
    with jax.default_matmul_precision("highest"):
        assert error(plain(backbone, picture()[None])) < FLOAT32_TOLERANCE

    backbone.body.products = "bfloat16"
    frozen = Reader(backbone)
    healthy = np.full((SIZE, SIZE), 90, np.uint8)
    spotted = healthy.copy()
    spotted[16:52, 84:120] = picture()[:36, :36]
    features, activations = frozen.read(np.stack([picture(), healthy, *[spotted] * 30]))
    assert error(features) < BFLOAT16_TOLERANCES[name]

    head = Head(features[1:3], 2)
    head.kernel.set_value(np.outer((features[2] - features[1]) / head.scale[...], [-1, 1]))
    settings = {"size": SIZE, "n_classes": 2, "learns": True, "pretrained": True}
    usual = activations[1].astype(np.float32)
    extractor = BackboneExtractor(Classifier(backbone, head), frozen, usual, settings)
    columns, locate = extractor.extract(spotted[None])
    assert columns[0, -1] > columns[0, -2]
    assert (features[2:] == columns[0, :-2]).all()  # The same alone as at any place in a batch.
    (heat,) = locate(np.eye(1, columns.shape[1], columns.shape[1] - 1, np.float32), False)
    quarters = heat.reshape(2, SIZE // 2, 2, SIZE // 2).sum((1, 3))
    assert quarters.argmax() == 1  # The top right.


@pytest.mark.parametrize("name", PARAMETERS)
def test_other_networks_have_their_published_sizes(name):
    backbone = load(name)
    assert sum(weight.size for weight in jax.tree.leaves(backbone)) == PARAMETERS[name]
    activations = jax.eval_shape(Backbone.trunk, backbone, np.zeros((1, 224, 224)))
    assert activations.shape == (1, 7 * 7, backbone.width)


@pytest.mark.parametrize(
    "shape, stride, padded",
    [
        ((3, 3, 4, 5), 2, True),
        ((1, 7, 4, 2), 1, True),
        ((5, 5, 1, 4), 2, False),
        ((1, 1, 4, 3), 2, False),
    ],
)
def test_convolutions_and_their_gradients_match_flax(shape, stride, padded):
    rng = np.random.default_rng(0)
    x, kernel = (rng.standard_normal(one, np.float32) for one in [(2, 10, 11, 4), shape])
    margins = [(side // 2 * padded,) * 2 for side in shape[:2]]
    layer = nnx.Conv(
        4, shape[3], shape[:2], stride, padding=margins, feature_group_count=4 // shape[2],
        use_bias=False, kernel_init=lambda *_: kernel, rngs=nnx.Rngs(0),
    )  # fmt: skip

    def results(function, *arrays):
        gradient = jax.value_and_grad(lambda *a: jnp.sin(function(*a)).sum(), (0, 1))
        with jax.default_matmul_precision("highest"):
            return jax.tree.leaves(jax.jit(gradient, compiler_options=UNOPTIMISED)(*arrays))

    ours = results(lambda x, kernel: windows.convolve(x, kernel, stride, padded), x, kernel)
    for actual, expected in zip(ours, results(lambda x, layer: layer(x), x, layer), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize(
    "shape, stride, padded",
    [
        ((3, 3, 8, 5), 2, False),
        ((1, 7, 8, 3), 1, True),
        ((3, 3, 8, 2), 2, True),  # So few filters that the products are shifted.
        ((1, 1, 8, 3), 2, False),
    ],
)
@pytest.mark.parametrize("native", [True, False])
def test_convolutions_in_bfloat16_match_xlas(shape, stride, padded, native, monkeypatch):
    monkeypatch.setattr(bfloat16, "has_bfloat16", lambda: native)
    rng = np.random.default_rng(0)  # Small whole numbers, which bfloat16 holds exactly.
    x, kernel = (np.float32(rng.integers(-9, 10, one)) for one in [(2, 10, 11, 8), shape])
    margins = [(side // 2 * padded,) * 2 for side in shape[:2]]
    expected = jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), margins, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    ours = devices.jit(lambda *pair: windows.convolve(*pair, stride, padded), keep_barriers=True)
    actual = ours(x, kernel.astype(jnp.bfloat16))
    np.testing.assert_allclose(actual, expected, rtol=2**-8 * (devices.platform() != "cpu"))


def small_network():
    steps = [
        Step("convolve", (0,), (3, 3, 3, 2), 2, False),
        Step("norm", (1,), (2,)),
        Step("mean_pool", (2,), (2, 2), 2),
        Step("convolve", (3,), (3, 3, 2, 2), 2, True),
    ]
    return jax.tree.map(np.ones_like, ConvNet(steps, [[0] * 3, [1] * 3]))


def test_a_cpu_without_bfloat16_rounds_to_it_and_keeps_the_gradient(monkeypatch):
    monkeypatch.setattr(bfloat16, "has_bfloat16", lambda: False)
    x = np.random.default_rng(0).standard_normal(1000, np.float32)
    actual = jax.jit(lambda x: bfloat16.factor(x, "bfloat16").astype(jnp.float32))(x)
    np.testing.assert_array_equal(actual, x.astype(jnp.bfloat16).astype(np.float32))
    assert (jax.grad(lambda x: 3.0 * bfloat16.factor(x, "bfloat16").sum())(x) == 3).all()


def test_a_gpu_gets_xlas_convolutions_and_the_same_features(monkeypatch):
    backbone, images = Backbone(small_network()), picture()[None, :40, :40]
    backbone.body.products = "bfloat16"
    expected = Reader(backbone).features(images)
    monkeypatch.setattr(devices, "platform", lambda: "gpu")
    monkeypatch.setattr(reader, "_compile", reader._compile.__wrapped__)
    on_gpu = Reader(backbone)
    program = on_gpu._run.trace(on_gpu._weights, images).lower(lowering_platforms=("cuda",))
    assert program.as_text().count("stablehlo.convolution") == 2
    np.testing.assert_allclose(on_gpu.features(images), expected, rtol=0.01)


def test_a_cell_is_centred_on_what_it_sees():
    network = small_network()
    pull = jax.jit(jax.grad(lambda image: network(image)[0, 2, 2].sum()))(np.zeros((1, 40, 40)))
    centre = np.average(np.arange(40), weights=pull[0].sum(1))
    assert network.cell_centres(5)[2] == pytest.approx(centre)


def test_only_the_last_blocks_stay_trainable():
    backbone = Backbone(small_network())
    backbone.keep_trainable(0.5)
    assert [one.shape for one in jax.tree.leaves(nnx.state(backbone, nnx.Param))] == [(3, 3, 2, 2)]
