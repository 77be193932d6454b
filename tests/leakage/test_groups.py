import numpy as np
import pytest

from bt_jax.core.views import THUMBNAIL
from bt_jax.data.groups import find_groups


def group(images, labels, patients=None, blank=None):
    thumbnails = np.stack([THUMBNAIL.apply(np.ascontiguousarray(image)) for image in images])
    blank = np.zeros(len(images), bool) if blank is None else np.array(blank)
    patients = None if patients is None else np.array(patients)
    return find_groups(thumbnails, np.array(labels), patients, blank)


def assert_same_division(actual, expected):
    expected = np.array(expected)
    np.testing.assert_array_equal(actual[:, None] == actual, expected[:, None] == expected)


def says(groups, words):
    return any(words in note for note in groups.notes)


@pytest.mark.parametrize("n_patients", [6, 30])
def test_look_alikes_recover_unknown_patients(scan, n_patients):
    patients = np.repeat(np.arange(n_patients), 5)
    groups = group([s for p in range(n_patients) for s in scan(p, 5)], patients % 2)
    assert_same_division(groups.group, patients)
    assert groups.picture.max() + 1 == len(patients)
    assert says(groups, "Patients are unknown, ")


def test_known_patients_are_joined_by_copies_and_not_by_chance(scan):
    a, b, c, d = (scan(patient)[0] for patient in range(4))
    groups = group([a, b, b[:, ::-1], c, d], [0, 0, 1, 1, 1], [7, 7, 9, 9, 3])
    assert_same_division(groups.picture, [0, 1, 1, 2, 3])
    assert_same_division(groups.group, [0, 0, 0, 0, 1])
    assert says(groups, "different labels: 1")
    assert says(groups, "swallows")
    assert not says(groups, "unknown")


def test_slices_without_a_patient_join_the_one_they_look_like(scan):
    images = [s for patient in range(8) for s in scan(patient, 3)]
    truth = np.repeat(np.arange(8), 3)
    given = np.where((np.arange(24) % 3 == 2) | (truth > 5), -1, truth)
    groups = group(images, truth % 2, given)
    assert_same_division(groups.group, truth)
    assert says(groups, "unknown for 12 of the 24")


def test_a_padded_copy_stays_with_its_original_under_another_label(scan):
    images = [scan(patient)[0] for patient in range(12)]
    groups = group([*images, np.pad(images[0], 25)], [0, 1] * 6 + [1])
    assert_same_division(groups.group, [*range(12), 0])


def test_blank_images_link_nothing_and_keep_their_patient(scan):
    noise = np.random.default_rng(0).integers(0, 255, (64, 64), np.uint8)
    images = [*scan(0), *scan(1), noise, noise, noise]
    groups = group(images, [0] * 5, [0, 1, 0, 1, -1], [False, False, True, True, True])
    assert_same_division(groups.picture, range(5))
    assert_same_division(groups.group, [0, 1, 0, 1, 2])


def test_a_chain_through_a_whole_class_is_cut(scan):
    groups = group([*scan(0, 40), *scan(1, 40)], np.repeat([0, 1], 40))
    for ids in (groups.group[:40], groups.group[40:]):
        sizes = np.unique(ids, return_counts=True)[1]
        assert 3 <= len(sizes) <= 8
        assert sizes.max() <= 20
    assert says(groups, "were cut")


def test_scans_on_one_template_are_not_all_look_alikes(scan):
    template = scan(99)[0].astype(float)
    images = [(0.55 * template + 0.45 * scan(patient)[0]).astype(np.uint8) for patient in range(60)]
    groups = group(images, np.arange(60) % 2)
    assert groups.group.max() + 1 >= 30
    assert not says(groups, "were cut")


def test_one_image_is_one_group(scan):
    assert group(scan(0), [0]).group.tolist() == [0]
    assert group(scan(0), [0], blank=[True]).group.tolist() == [0]
