import numpy as np
import pytest

from bt_jax.core.views import THUMBNAIL
from bt_jax.data import copies, signatures
from bt_jax.data.copies import find_relatives
from bt_jax.data.groups import find_groups


def thumbnails(images):
    return np.stack([THUMBNAIL.apply(np.ascontiguousarray(image)) for image in images])


def eight_ways(image):
    return [np.rot90(side, quarters) for side in (image, image[:, ::-1]) for quarters in range(4)]


def pictures_of(images):
    n = len(images)
    return find_groups(images, np.zeros(n, int), None, np.zeros(n, bool)).picture


@pytest.fixture(scope="module")
def heads(scan):
    return [scan(patient)[0] for patient in range(24)]


def test_similarity_is_the_best_cosine_over_really_turned_images(heads):
    first, second = thumbnails(heads[:5]), thumbnails(heads[3:10])
    plain = signatures.sign(first).reshape(5, -1)
    turned = np.stack([signatures.sign(np.stack(eight_ways(image))) for image in second])
    expected = np.einsum("af,btf->abt", plain, turned.reshape(7, 8, -1)).max(axis=2)
    actual = signatures.similarity(signatures.sign(first), signatures.sign(second))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_edited_copies_are_traced_to_their_originals(heads, edit):
    new = thumbnails([eight_ways(edit(head))[n % 8] for n, head in enumerate(heads)])
    found = find_relatives(new, thumbnails(heads[:16]))
    assert found.original.tolist() == [*range(16), *[-1] * 8]
    assert found.has_copy.tolist() == [True] * 16 + [False] * 8
    assert not found.has_look_alike.any()


def test_the_turn_lays_the_original_over_its_copy(heads):
    original = thumbnails(heads[:1])
    new = np.stack(eight_ways(original[0]))
    for image, turn in zip(new, find_relatives(new, original).turn, strict=True):
        np.testing.assert_array_equal(signatures.turn(original[0], turn), image)


def test_next_slices_and_reframed_copies_are_look_alikes(scan):
    first, second = scan(0, 2)
    padded, cropped = np.pad(first, ((5, 40), (30, 10))), first[6:-4, 10:-8]
    found = find_relatives(thumbnails([second, padded, cropped, *scan(1)]), thumbnails([first]))
    assert not found.has_copy.any()
    assert found.has_look_alike.tolist() == [True, True, True, False]


def test_flat_pictures_and_empty_sets_match_nothing(heads):
    flat = np.stack([np.full((64, 64), grey, np.uint8) for grey in (0, 37, 255)])
    for kept in (flat, flat[:0], thumbnails(heads)):
        found = find_relatives(flat, kept)
        assert not (found.has_copy | found.has_look_alike).any()
    assert len(find_relatives(flat[:0], flat).has_copy) == 0


@pytest.mark.parametrize("tile", [16, 1024])
def test_crowds_of_exact_copies_hide_no_other_copy(heads, edit, monkeypatch, tile):
    monkeypatch.setattr(copies, "_TILE", tile)
    versions = thumbnails([heads[0], edit(heads[0]), heads[1], edit(heads[1]), heads[2]])
    version = np.random.default_rng(0).permutation(np.repeat(np.arange(5), [20, 20, 20, 1, 1]))
    picture = pictures_of(versions[version])
    np.testing.assert_array_equal(
        picture[:, None] == picture, version[:, None] // 2 == version // 2
    )


def test_compiled_matching_finds_the_same_pairs(heads, edit, monkeypatch):
    images = thumbnails([*heads, *(eight_ways(edit(head))[n % 8] for n, head in enumerate(heads))])
    monkeypatch.setattr(copies, "_TILE", 20)  # The last tiles are short.
    expected = copies.find_pairs(images, np.zeros(48, bool))
    monkeypatch.setattr(copies, "_PAIRS_WORTH_COMPILING", 0)
    actual = copies.find_pairs(images, np.zeros(48, bool))
    assert expected.is_copy.sum() == 24
    for name, column in vars(expected).items():
        np.testing.assert_allclose(getattr(actual, name), column, atol=1e-5)
