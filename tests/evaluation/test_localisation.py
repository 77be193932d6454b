import numpy as np
import pytest
from sklearn.metrics import jaccard_score

from bt_jax.evaluation.localisation import deletions, locate_lesion, random_map, rank_correlation

MASK = np.zeros((40, 60), bool)
MASK[10:20, 10:22] = True  # A twentieth of the image.


def test_a_hit_a_miss_and_an_empty_map():
    hit = 0.6 * np.roll(MASK, 3, 0) + 0.2
    hit[15, 15] = 1
    assert locate_lesion(hit, MASK) == pytest.approx(
        {"pointing": 1, "overlap": jaccard_score(MASK.flat, hit.ravel() > 0.5), "chance": 0.05}
    )
    assert locate_lesion(np.roll(hit, 20, 1), MASK)["pointing"] == 0
    empty = locate_lesion(0 * hit, ~MASK)  # Its first pixel, where argmax falls, is in the mask.
    assert (empty["pointing"], empty["overlap"]) == (0, 0)


def test_deletion_leaves_no_trace_of_what_is_marked_and_touches_nothing_else():
    image = np.where(MASK, 255, 80).astype(np.uint8)
    heat = MASK + np.random.default_rng(0).random(MASK.shape) / 2
    some, whole = deletions(image, heat, (0.02, 0.05))
    assert (some != image).sum() == 48 and (some == image)[~MASK].all()
    assert (whole == 80).all()


def test_a_random_map_is_hottest_on_the_head():
    image = np.zeros((64, 64), np.uint8)
    image[8:56, 8:56] = 200
    rng = np.random.default_rng(0)
    first, second = random_map(image, rng), random_map(image, rng)
    assert first[image > 0].mean() > first[0].mean() + 0.5
    assert first.argmax() != second.argmax()


def test_maps_that_agree_only_on_the_background_are_not_alike():
    image = np.pad(np.full((40, 40), 200, np.uint8), 10)
    heat, other = np.random.default_rng(0).random((2, 60, 60)) * (image > 0)
    actual = [rank_correlation(image, heat, one) for one in (heat**3, -heat, 0 * heat, other)]
    assert actual == pytest.approx([1, -1, 0, 0], abs=0.15)
    assert rank_correlation(image, heat, np.nan * heat) == 0
