"""Columns, batches, devices and bad input."""

from collections import Counter

import jax
import numpy as np
import pytest

from bt_jax.core.errors import UserError
from bt_jax.texture import FAMILIES, FEATURE_NAMES, extract, feature_names
from bt_jax.texture.families import describe
from bt_jax.texture.pixels import Settings


@pytest.fixture(scope="module")
def images():
    """A batch, and a part of another."""
    rng = np.random.default_rng(0)
    noise = rng.integers(0, 256, (150, 37, 53))
    return (noise * rng.random((150, 1, 1)) * (rng.random((150, 37, 1)) < 0.7)).astype(np.uint8)


def test_the_papers_168_features(images):
    counts = Counter(name.split("_")[0] for name in set(FEATURE_NAMES))
    assert counts == {"glcm": 22, "hog": 81, "lbp": 59, "tamura": 6}
    features = extract(images)
    assert (features.shape, features.dtype) == ((150, 168), np.float32)
    assert np.isfinite(features).all()
    assert extract(images[:0]).shape == (0, 168)


def test_an_image_gives_the_same_bits_alone_and_in_any_batch(images):
    features = extract(images)
    compiled = describe._cache_size()
    np.testing.assert_array_equal(extract(images[::-1]), features[::-1])
    for index in (0, 127, 128, 149):
        np.testing.assert_array_equal(extract(images[index, None])[0], features[index])
    assert describe._cache_size() == compiled


def test_columns_follow_the_chosen_families(images):
    names = feature_names(images.shape[1:], families=["tamura", "hog"])
    columns = [FEATURE_NAMES.index(name) for name in names]
    assert columns == [*range(162, 168), *range(22, 103)]
    chosen = extract(images, families=["tamura", "hog"])
    np.testing.assert_array_equal(chosen, extract(images)[:, columns])


@pytest.mark.parametrize("family", FAMILIES)
def test_counting_a_whole_batch_at_once_as_a_gpu_does(images, family, monkeypatch):
    expected = extract(images[:5], families=[family])
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda batch, cpu, default: default(batch))
    actual = jax.jit(lambda batch: describe.__wrapped__(batch, family, Settings(32, False)))(
        images[:5]
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_cuda_program_has_no_loop_and_no_rounded_product(images, family):
    traced = describe.trace(images, family, Settings(32, False))
    program = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.while" not in program
    assert 0 < program.count("dot_general") == program.count("[HIGHEST, HIGHEST]")


@pytest.mark.gpu
@pytest.mark.parametrize("dense", [False, True])
def test_a_gpu_repeats_itself_and_agrees_with_the_cpu(images, dense):
    features = extract(images, dense=dense)
    np.testing.assert_array_equal(extract(images[7:], dense=dense), features[7:])
    with jax.default_device(jax.devices("cpu")[0]):
        np.testing.assert_allclose(features, extract(images, dense=dense), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "dtype", "settings", "message"),
    [
        ((1, 8, 8), np.float32, {}, "not float32"),
        ((1, 8, 8), np.uint16, {}, "not uint16"),
        ((8, 8), np.uint8, {}, r"image\[None\]"),
        ((1, 8, 8, 3), np.uint8, {}, "grey"),
        ((1, 2, 8), np.uint8, {}, "3 to 2048 pixels, not 2 × 8"),
        ((1, 8, 2049), np.uint8, {}, "not 8 × 2049"),
        ((1, 15, 20), np.uint8, {"dense": True}, "16 to 2048"),
        ((1, 8, 8), np.uint8, {"levels": 257}, "not 257"),
        ((1, 8, 8), np.uint8, {"levels": 1}, "from 2 to 256"),
        ((1, 8, 8), np.uint8, {"families": ["gabor"]}, "gabor"),
        ((1, 8, 8), np.uint8, {"families": ["hog", "hog"]}, "named once"),
        ((1, 8, 8), np.uint8, {"families": "hog"}, "a list"),
        ((1, 8, 8), np.uint8, {"families": []}, "one or more"),
    ],
)
def test_bad_input_is_refused(shape, dtype, settings, message):
    with pytest.raises(UserError, match=message):
        extract(np.zeros(shape, dtype), **settings)
