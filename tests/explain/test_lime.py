import tracemalloc

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import Ridge

from bt_jax.core.errors import UserError
from bt_jax.explain.lime import explain_rows

SCALE = np.array([1, 1000, 0.001, 2, 5])
TABLE = np.random.default_rng(0).normal(3, 1, (300, 5)) * SCALE
MIXING = np.random.default_rng(1).normal(size=(5, 3))


def curved(samples):
    return softmax((samples / SCALE - 3) @ MIXING, axis=1)


def test_a_linear_model_is_recovered_in_standard_deviations():
    slopes = np.array([0.02, -0.05, 0.01, 0, 0.03])

    def linear(samples):
        p = 0.4 + samples @ (slopes / SCALE)
        return np.column_stack([1 - p, p])

    found = explain_rows(linear, TABLE[:2], SCALE, [1, 0])
    np.testing.assert_allclose(found.weights, [slopes, -slopes], atol=5e-5)
    np.testing.assert_allclose(found.intercept, linear(TABLE[:2])[[0, 1], [1, 0]], atol=1e-5)
    np.testing.assert_allclose(found.r2, 1, atol=1e-6)


def test_threads_change_no_explanation():
    arguments = curved, TABLE[:40], SCALE, np.arange(40) % 3
    alone, shared = explain_rows(*arguments), explain_rows(*arguments, thread_safe=True)
    np.testing.assert_allclose(shared.weights, alone.weights, atol=1e-12)


def test_the_fit_is_scikit_learns_ridge_on_the_same_samples():
    seen = []

    def recorded(samples):
        seen.append(samples)
        return curved(samples)

    found = explain_rows(recorded, TABLE[:1], SCALE, [2], n_samples=200)
    steps, outputs = (seen[0] - TABLE[0]) / SCALE, curved(seen[0])[:, 2]
    kernel = np.sqrt(np.exp(-np.sum(steps**2, axis=1) / (0.75**2 * 5)))
    ridge = Ridge(alpha=1).fit(steps, outputs, kernel)
    np.testing.assert_allclose(found.weights[0], ridge.coef_, atol=1e-9)
    assert found.intercept[0] == pytest.approx(ridge.intercept_)
    assert found.r2[0] == pytest.approx(ridge.score(steps, outputs, kernel))


def test_it_agrees_with_the_lime_package():
    explainer = pytest.importorskip("lime.lime_tabular").LimeTabularExplainer(
        TABLE, discretize_continuous=False, sample_around_instance=True, random_state=0
    )
    found = explain_rows(curved, TABLE[:3], TABLE.std(axis=0), [0, 1, 2], n_samples=50_000)
    for row in range(3):
        peer = explainer.explain_instance(TABLE[row], curved, labels=[row], num_samples=50_000)
        weights = [weight for _, weight in sorted(peer.local_exp[row])]
        np.testing.assert_allclose(found.weights[row], weights, atol=0.005)
        assert found.intercept[row] == pytest.approx(peer.local_pred[0], abs=0.005)
        assert found.r2[row] == pytest.approx(peer.score, abs=0.01)


def test_a_row_depends_on_the_seed_and_not_on_its_company():
    targets = np.arange(300) % 3
    together = explain_rows(curved, TABLE, SCALE, targets, n_samples=100)
    for row in (0, 127, 128, 299):
        alone = explain_rows(curved, TABLE[[row]], SCALE, targets[[row]], n_samples=100)
        for field, values in vars(alone).items():
            np.testing.assert_allclose(values[0], getattr(together, field)[row], atol=1e-12)
    other = explain_rows(curved, TABLE, SCALE, targets, n_samples=100, seed=1)
    assert not np.allclose(other.weights, together.weights, atol=1e-3)


def test_members_and_their_vote_share_samples():
    def vote(samples):
        members = curved(samples), curved(samples)[:, ::-1]
        return np.stack([*members, 0.7 * members[0] + 0.3 * members[1]], axis=1)

    found = explain_rows(vote, TABLE[:4], SCALE, [0, 2, 1, 0])
    first = explain_rows(curved, TABLE[:4], SCALE, [0, 2, 1, 0])
    assert found.weights.shape == (4, 3, 5)
    for field, values in vars(first).items():
        np.testing.assert_allclose(getattr(found, field)[:, 0], values, atol=1e-12)
    mixed = 0.7 * found.weights[:, 0] + 0.3 * found.weights[:, 1]
    np.testing.assert_allclose(found.weights[:, 2], mixed, atol=1e-12)


@pytest.mark.parametrize("fixed", [[1], [0, 1, 2, 3, 4]])
def test_a_feature_that_never_varied_is_held_still(fixed):
    def watched(samples):
        assert (samples[:, fixed] == TABLE[0, fixed]).all()
        return curved(samples)

    scale = SCALE.copy()
    scale[fixed] = 0
    found = explain_rows(watched, TABLE[:1], scale, [0])
    np.testing.assert_array_equal(np.flatnonzero(found.weights == 0), fixed)
    assert 0 < found.r2[0] <= 1


@pytest.mark.parametrize("p", [0, 0.3, 1])
def test_a_constant_model_gets_no_weights(p):
    found = explain_rows(lambda samples: np.full((len(samples), 2), p), TABLE[:1], SCALE, [1])
    assert not found.weights.any()
    assert (found.intercept[0], found.r2[0]) == pytest.approx((p, 1))


def test_memory_does_not_grow_with_the_rows():
    rows = np.zeros((200, 500), np.float32)
    tracemalloc.start()
    explain_rows(lambda samples: samples[:, :2], rows, np.ones(500), np.ones(200, int))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 12 * 5000 * rows[0].nbytes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rows": TABLE[0]}, "shape"),
        ({"rows": TABLE[:0], "targets": []}, "at least one row"),
        ({"scale": SCALE[:4]}, "a scale for each column"),
        ({"rows": np.full((1, 5), np.nan)}, "finite rows"),
        ({"scale": -SCALE}, "0 or more"),
        ({"targets": [-1]}, "class numbers"),
        ({"targets": ["glioma"]}, "class numbers"),
        ({"targets": [3]}, "class 3"),
        ({"n_samples": 6}, "5 features to 6 samples"),
        ({"predict": lambda samples: samples[:, 0]}, "each class"),
        ({"predict": lambda samples: samples * np.nan}, "NaN"),
    ],
)
def test_bad_input_is_refused(change, message):
    good = {"predict": curved, "rows": TABLE[:1], "scale": SCALE, "targets": [0]}
    with pytest.raises(UserError, match=message):
        explain_rows(**good | change)
