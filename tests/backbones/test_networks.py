import json

import jax
import numpy as np
import pytest
from flax import nnx

from bt_jax.core.errors import UserError
from bt_jax.core.store import Store, cache_folder
from bt_jax.nets.backbones import windows
from bt_jax.nets.backbones.catalogue import ARCHITECTURES
from bt_jax.nets.backbones.convnet import ConvNet, Step
from bt_jax.nets.backbones.loading import RANDOM, load_backbone
from bt_jax.nets.backbones.network import Backbone, Classifier, Head
from bt_jax.nets.inference import Inference
from bt_jax.nets.weights import weights_folder
from bt_jax.pipeline.extractors.backbone import BackboneExtractor
from bt_jax.pipeline.extractors.backbone_reading import read
from tests.backbones.make_reference import DOWNLOADED, REFERENCE, SIZE, picture, summary

# What Keras's `summary` prints as trainable, without the top.
PARAMETERS = {"efficientnet_b5": 28_340_784, "vgg19": 20_024_384, "xception": 20_806_952}


def load(name):
    if name in DOWNLOADED:
        try:
            weights_folder(ARCHITECTURES[name].weights)
        except UserError as error:
            pytest.skip(str(error))
    return load_backbone(
        name, SIZE, None if name in DOWNLOADED else RANDOM, Store(cache_folder()), 0
    )


@pytest.mark.parametrize("name", DOWNLOADED)
def test_features_match_pytorch_and_maps_find_what_differs(name):
    backbone = load(name)
    inference = Inference(backbone, ("features",))
    inference._batch_size = 2
    healthy = np.full((SIZE, SIZE), 90, np.uint8)
    spotted = healthy.copy()
    spotted[16:52, 84:120] = picture()[:36, :36]
    features, activations = read(inference, np.stack([picture(), healthy, spotted]))
    expected = json.loads(REFERENCE.read_text())[name]
    np.testing.assert_allclose(summary(features[0]), expected, atol=1e-3 * np.abs(expected).max())

    head = Head(features[1:], 2)
    head.kernel.set_value(np.outer((features[2] - features[1]) / head.scale[...], [-1, 1]))
    settings = {"size": SIZE, "n_classes": 2, "learns": True, "pretrained": True}
    usual = activations[1].astype(np.float32)
    extractor = BackboneExtractor(Classifier(backbone, head), inference, usual, settings)
    columns, locate = extractor.extract(spotted[None])
    assert columns[0, -1] > columns[0, -2]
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
        gradient = jax.value_and_grad(lambda *a: jax.numpy.sin(function(*a)).sum(), (0, 1))
        with jax.default_matmul_precision("highest"):
            return jax.tree.leaves(jax.jit(gradient)(*arrays))

    ours = results(lambda x, kernel: windows.convolve(x, kernel, stride, padded), x, kernel)
    for actual, expected in zip(ours, results(lambda x, layer: layer(x), x, layer), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-3)


def small_network():
    steps = [
        Step("convolve", (0,), (3, 3, 3, 2), 2, False),
        Step("norm", (1,), (2,)),
        Step("mean_pool", (2,), (2, 2), 2),
        Step("convolve", (3,), (3, 3, 2, 2), 2, True),
    ]
    return jax.tree.map(np.ones_like, ConvNet(steps, [[0] * 3, [1] * 3]))


def test_a_cell_is_centred_on_what_it_sees():
    network = small_network()
    pull = jax.jit(jax.grad(lambda image: network(image)[0, 2, 2].sum()))(np.zeros((1, 40, 40)))
    centre = np.average(np.arange(40), weights=pull[0].sum(1))
    assert network.cell_centres(5)[2] == pytest.approx(centre)


def test_only_the_last_blocks_stay_trainable():
    backbone = Backbone(small_network())
    backbone.keep_trainable(0.5)
    assert [one.shape for one in jax.tree.leaves(nnx.state(backbone, nnx.Param))] == [(3, 3, 2, 2)]
