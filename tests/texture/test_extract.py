"""Columns, batches, devices and bad input."""

import re
from collections import Counter

import jax
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from bt_jax.core.errors import UserError
from bt_jax.data.phantoms import draw_slices
from bt_jax.texture import FAMILIES, FEATURE_NAMES, extract, feature_names
from bt_jax.texture.compiling import compiled, count_one_by_one, describe
from bt_jax.texture.engines import in_numpy
from bt_jax.texture.pixels import Settings
from tests.texture.references import pictures


@pytest.fixture(scope="module")
def images():
    """More than a block."""
    rng = np.random.default_rng(0)
    noise = rng.integers(0, 256, (300, 37, 53))
    return (noise * rng.random((300, 1, 1)) * (rng.random((300, 37, 1)) < 0.7)).astype(np.uint8)


def test_the_papers_168_features(images):
    counts = Counter(name.split("_")[0] for name in set(FEATURE_NAMES))
    assert counts == {"glcm": 22, "hog": 81, "lbp": 59, "tamura": 6}
    features = extract(images)
    assert (features.shape, features.dtype) == ((300, 168), np.float32)
    assert np.isfinite(features).all()
    assert extract(images[:0]).shape == (0, 168)


def test_an_image_gives_the_same_bits_alone_and_in_any_batch(images):
    features = extract(images)
    np.testing.assert_array_equal(extract(images[::-1]), features[::-1])
    for index in (0, 255, 256, 299):
        np.testing.assert_array_equal(extract(images[index, None])[0], features[index])


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_compiled_code_gives_the_same_bits_as_numpy(images, family, dense):
    block = np.concatenate([images[:20], pictures(37, 53)])
    arguments = (block, family, Settings(32, dense))
    features = compiled(*arguments, size=40, device=jax.devices("cpu")[0])
    np.testing.assert_array_equal(features, in_numpy(*arguments))


def test_the_callers_blas_threads_change_no_bit(images):
    features = extract(images[:8], families=["glcm"], levels=200)
    with threadpool_limits(1):
        np.testing.assert_array_equal(extract(images[:8], families=["glcm"], levels=200), features)


def test_only_much_work_is_compiled_and_then_once():
    blank, before = np.zeros((200, 211, 211), np.uint8), count_one_by_one._cache_size()
    with jax.default_device(jax.devices("cpu")[0]):
        extract(blank[:50], families=["lbp"])
        assert count_one_by_one._cache_size() == before
        for n in (200, 193, 50):
            extract(blank[:n], families=["lbp"])
    assert count_one_by_one._cache_size() == before + 1


def test_columns_follow_the_chosen_families(images):
    names = feature_names(images.shape[1:], families=["tamura", "hog"])
    columns = [FEATURE_NAMES.index(name) for name in names]
    assert columns == [*range(162, 168), *range(22, 103)]
    chosen = extract(images, families=["tamura", "hog"])
    np.testing.assert_array_equal(chosen, extract(images)[:, columns])


@pytest.mark.parametrize("family", FAMILIES)
def test_counting_a_whole_batch_at_once_as_a_gpu_does(images, family):
    expected = extract(images[:5], families=[family])
    actual = describe(images[:5], family, Settings(32, False))
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_cuda_program_has_no_loop_rounded_product_or_integer_abs(images, family):
    traced = describe.trace(images, family, Settings(32, False))
    program = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.while" not in program
    assert 0 < program.count("dot_general") == program.count("[HIGHEST, HIGHEST]")
    # CUDA 13.0 assembles max(abs(a), abs(b)) of integers as max(a, abs(b)).
    assert not re.search(r"stablehlo\.abs .*xi\d+>", program)


@pytest.mark.gpu
@pytest.mark.parametrize(("dense", "phantoms"), [(False, False), (True, False), (False, True)])
def test_a_gpu_repeats_itself_and_agrees_with_the_cpu(images, dense, phantoms):
    images = draw_slices(64, 128, 0)[0] if phantoms else images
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
