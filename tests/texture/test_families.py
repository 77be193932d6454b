"""Each family against scikit-image, or against its formula written out."""

import numpy as np
import pytest
from PIL import Image
from skimage import feature

from bt_jax.texture import extract, feature_names
from bt_jax.texture.pixels import orientation_bin
from tests.texture import references
from tests.texture.references import pictures


@pytest.fixture(scope="module", params=[(3, 3), (7, 4), (37, 53), "real"], ids=str)
def images(request):
    if request.param != "real":
        return pictures(*request.param)
    files = sorted((request.getfixturevalue("real_data") / "navoneel").glob("*/*"))[::40]
    return np.stack(
        [np.asarray(Image.open(file).convert("L").resize((128, 128))) for file in files]
    )


def check_glcm(images, levels):
    names = feature_names(images.shape[1:], families=["glcm"])
    for image, row in zip(images, extract(images, families=["glcm"], levels=levels), strict=True):
        expected = references.glcm(image, levels)
        assert len(expected) == len(names) == 22
        # Shade is a small sum of large terms. The last two take roots of values that may be near 0.
        slack = {
            "cluster_shade": 1e-5 * expected["sum_variance"] ** 1.5 + 1e-6,
            "information_correlation_2": 1e-3,
            "maximal_correlation": 1e-4,
        }
        for name, value in zip(names, row, strict=True):
            name = name.removeprefix("glcm_")
            assert value == pytest.approx(expected[name], rel=1e-5, abs=slack.get(name, 1e-5)), name


def test_glcm(images):
    check_glcm(images, 32)


@pytest.mark.parametrize("levels", [5, 256])
def test_glcm_at_other_levels(levels):
    every_grey_in_a_row_of_its_own = np.indices((1, 256, 5), np.uint8)[1]
    check_glcm(
        np.concatenate([pictures(256, 5)[[2, 5, 9, 10]], every_grey_in_a_row_of_its_own]), levels
    )


def test_hog(images):
    expected = [references.hog(image) for image in images]
    np.testing.assert_allclose(extract(images, families=["hog"]), expected, atol=5e-6)


def test_lbp_is_exact(images):
    images = images[:1] if images.shape[1] == 128 else images  # Fractions are slow.
    expected = [references.shares(references.lbp_by_fractions(image)) for image in images]
    np.testing.assert_allclose(extract(images, families=["lbp"]), expected, atol=1e-6)


def test_lbp_is_near_scikit_image(images):
    expected = [references.shares(references.lbp_by_scikit_image(image)) for image in images]
    np.testing.assert_allclose(extract(images, families=["lbp"]), expected, atol=0.01)


def test_tamura(images):
    expected = [references.tamura(image) for image in images]
    np.testing.assert_allclose(extract(images, families=["tamura"]), expected, rtol=1e-5, atol=1e-5)


def test_tamura_ranks_textures_as_the_eye_does():
    y, x = np.indices((37, 53))
    noise = np.random.default_rng(0).integers(0, 256, x.shape)
    stripes, patch = 200 * (x // 3 % 2), noise * (y < 12) * (x < 17)
    blocks = noise[y // 8, x // 8]
    images = np.array([noise, stripes, blocks, noise // 4, patch], np.uint8)
    coarse, contrast, directional, lines, regular, _ = extract(images, families=["tamura"]).T
    assert coarse[2] > 2 * coarse[0]
    assert contrast[0] == pytest.approx(4 * contrast[3], rel=0.01)
    assert directional[1] == pytest.approx(1) and directional[0] < 0.75
    assert lines[1] == pytest.approx(1) and abs(lines[0]) < 0.1
    assert regular[0] > regular[4]


@pytest.mark.parametrize(("largest", "bins", "offset"), [(255, 9, 0), (765, 16, 0.5)])
def test_every_possible_gradient_falls_in_the_arctangents_bin(largest, bins, offset):
    down, right = np.mgrid[-largest : largest + 1, -largest : largest + 1]
    edges = (np.arange(1, bins // 2 + 1) - offset) * np.pi / bins
    expected = np.floor(np.degrees(np.arctan2(down, right)) % 180 * bins / 180 + offset)
    np.testing.assert_array_equal(orientation_bin(down, right, edges) % bins, expected % bins)


def test_dense_descriptors():
    images = pictures(27, 45)[[1, 9, 10]]
    names = np.array(feature_names((27, 45), levels=8, dense=True))
    assert len(set(names)) == len(names)
    for image, row in zip(images, extract(images, levels=8, dense=True), strict=True):
        matrices = references.glcm_matrices(image, 8)[:, :, 0]
        blocks = feature.hog(image, 9, (8, 8), (2, 2), "L2-Hys", feature_vector=False)
        labels = references.lbp_by_fractions(image)
        cells = [labels[8 * r : 8 * r + 8, 8 * c : 8 * c + 8] for r, c in np.ndindex(3, 5)]
        expected = {
            "glcm_pair": matrices[np.triu_indices(8)].T,
            "hog": blocks,
            "lbp": [references.shares(cell) for cell in cells],
            "tamura": references.tamura(image),
            "glcm_pair_2_3_45deg": matrices[2, 3, 1],
            "hog_block_r1_c2_cell_r2_c2_60deg": blocks[1, 2, 1, 0, 3],
            "lbp_cell_r1_c3_non_uniform": np.mean(labels[8:16, 24:32] == 58),
        }
        for prefix, values in expected.items():
            actual = row[np.char.startswith(names, prefix)]
            np.testing.assert_allclose(actual, np.ravel(values), 1e-5, 1e-5, err_msg=prefix)


def test_names_say_what_and_where():
    y, x = np.indices((37, 53))
    bar = 200 * ((y == 5) & (x > 36))
    brighter_to_the_north = 200 - 4 * y
    images = np.array([bar, brighter_to_the_north], np.uint8)
    for family, image, name in [("hog", 0, "hog_top_right_80deg"), ("lbp", 1, "lbp_arc5_from_e")]:
        strongest = extract(images, families=[family])[image].argmax()
        assert feature_names((37, 53), families=[family])[strongest] == name
