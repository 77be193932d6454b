import math

import numpy as np
import pytest

from bt_jax.evaluation.conformal import fit_threshold, groups_needed, prediction_sets, score_sets


@pytest.mark.parametrize("n", [9, 19, 50])
def test_with_one_row_in_each_group_it_is_split_conformal_prediction(n):
    own = np.random.default_rng(n).random(n)
    assert fit_threshold(own, np.arange(n), 0.9) == np.sort(own)[::-1][math.ceil(0.9 * (n + 1)) - 1]


@pytest.mark.parametrize(("coverage", "needed"), [(0.8, 4), (0.9, 9), (0.95, 19), (0.99, 99)])
def test_no_number_of_slices_makes_up_for_too_few_groups(coverage, needed):
    own = np.full(needed * 50, 0.9)
    groups = np.arange(len(own)) // 50
    assert groups_needed(coverage) == needed
    assert fit_threshold(own, groups, coverage) == 0.9
    assert fit_threshold(own[50:], groups[50:], coverage) == 0


def test_new_patients_are_covered_where_counting_slices_would_fall_short():
    rng, ours, by_slice = np.random.default_rng(0), [], []
    for _ in range(1000):
        ease = rng.random(12)  # So a threshold t covers 1 - t of new patients.
        groups = np.repeat(np.arange(12), 1 + (30 * ease).astype(int))
        own = ease[groups] + 0.01 * rng.normal(size=len(groups))
        ours.append(1 - fit_threshold(own, groups, 0.9))
        by_slice.append(1 - fit_threshold(own, np.arange(len(own)), 0.9))
    assert np.mean(by_slice) < 0.8 and 0.9 < np.mean(ours) < 0.95


def test_sets_and_their_scores():
    given = np.array([[0.5, 0.45, 0.05], [0.36, 0.33, 0.31], [0.1, 0.1, 0.8]])
    sets = prediction_sets(given, 0.4)
    assert sets.tolist() == [[1, 1, 0], [1, 0, 0], [0, 0, 1]]
    assert score_sets(np.array([1, 1, 2]), sets, np.array([4, 4, 9])) == pytest.approx(
        {
            "coverage": 2 / 3,
            "coverage_by_group": 0.75,
            "mean_size": 4 / 3,
            "referred": 1 / 3,
            "accuracy_of_the_rest": 0.5,
        }
    )
