import jax.numpy as jnp
import numpy as np
import pytest

from bt_jax.classifiers.boosted import BoostedTrees
from bt_jax.explain.gradcam import grad_cam, slopes_from_shap, spread_cells
from bt_jax.report.pictures import overlay

RNG = np.random.default_rng(0)
ACTIVATIONS = RNG.uniform(size=(3, 5, 5, 6)).astype(np.float32)
WEIGHTS = RNG.normal(size=(5, 5, 6, 3)).astype(np.float32)


def linear_head(nudge):
    return jnp.tensordot(ACTIVATIONS + nudge, WEIGHTS, 3)


@pytest.mark.parametrize("average", [True, False])
@pytest.mark.parametrize("confidence", [1, 1e4])
def test_each_image_gets_the_map_of_its_own_class(average, confidence):
    targets = [2, 0, 1]
    maps = grad_cam(
        lambda a: confidence * linear_head(a), ACTIVATIONS, jnp.eye(3)[targets, :], average=average
    )
    for image, target, actual in zip(ACTIVATIONS, targets, maps, strict=True):
        weights = WEIGHTS[..., target].mean((0, 1)) if average else WEIGHTS[..., target]
        expected = np.maximum((weights * image).sum(-1), 0)
        np.testing.assert_allclose(actual, expected / (expected.max() or 1), atol=1e-5)


@pytest.mark.parametrize("slope", [0.0, -1.0])
def test_a_map_with_no_evidence_is_all_zero_and_draws_nothing(slope):
    def head(nudge):
        return (ACTIVATIONS + nudge).sum((1, 2, 3))[:, None]

    maps = grad_cam(head, ACTIVATIONS, jnp.full((3, 1), slope), average=False)
    np.testing.assert_array_equal(maps, 0)
    image = np.arange(25, dtype=np.uint8).reshape(5, 5)
    np.testing.assert_array_equal(overlay(image, np.asarray(maps[0])), np.dstack([image] * 3))


def test_the_map_lies_on_the_cell_that_the_trees_read():
    activations = RNG.uniform(size=(400, 5, 5, 1)).astype(np.float32)
    features = activations.reshape(400, 25)
    labels = (activations[:, 3, 1, 0] > 0.5).astype(int)
    shap = BoostedTrees(20).fit(features, labels).shap_values(features, labels)
    slopes = slopes_from_shap(shap, features, features.mean(0), features.std(0))
    maps = grad_cam(
        lambda by: (activations + by).reshape(400, 25), activations, slopes, average=False
    )
    clear = activations[:, 3, 1, 0] > 0.6
    assert (np.argmax(maps.reshape(400, 25)[clear], 1) == 3 * 5 + 1).all()
    assert not maps[np.abs(activations[:, 3, 1, 0] - 0.3) < 0.1].any()  # An absence is nowhere.


def test_a_cell_is_drawn_at_its_centre():
    cells = np.zeros((3, 3))
    cells[2, 0] = 1
    heat = spread_cells(cells, np.array([10, 18, 26]), 40)
    assert np.unravel_index(heat.argmax(), heat.shape) == (26, 10)
    assert (heat[26, 14], heat[26, 18], heat[39, 10]) == (0.5, 0, 0)
