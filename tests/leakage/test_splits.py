import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bt_jax.core.errors import UserError
from bt_jax.core.types import Dataset, Row
from bt_jax.data.groups import Groups
from bt_jax.data.splits import make_split

SIDES = np.array(["train", "validation", "test"])
seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def split(labels, group, kind="grouped", *, splits=None, folds=None, picture=None, **changes):
    labels, group = np.array(labels), np.array(group)
    dataset = Dataset(
        rows=[Row(f"{n}.png") for n in range(len(labels))],
        labels=labels,
        classes=list("abcde")[: labels.max() + 1],
        splits=None if splits is None else np.array(splits),
        folds=None if folds is None else np.array(folds),
    )
    groups = Groups(np.arange(len(labels)) if picture is None else np.array(picture), group)
    usual = {"seed": 0, "test_fraction": 0.2, "validation_fraction": 0.2, "n_folds": 3}
    return make_split(dataset, groups, kind=kind, **usual | changes)


def sides(partition):
    return partition.train, partition.validation, partition.test


def says(result, words):
    return any(words in note for note in result.notes)


@st.composite
def lopsided(draw):
    """Labels and groups of very unequal sizes. Each class has three groups to itself, or more."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_groups = draw(st.lists(st.integers(3, 25), min_size=2, max_size=5))
    n_mixed = draw(st.integers(0, 4))
    sizes = rng.choice([1, 1, 2, 5, 60], sum(n_groups) + n_mixed)
    group = np.repeat(np.arange(len(sizes)), sizes)
    labels = np.repeat(np.arange(len(n_groups)), n_groups)[group[group < sum(n_groups)]]
    labels = np.append(labels, rng.integers(len(n_groups), size=len(group) - len(labels)))
    order = rng.permutation(len(group))
    return labels[order], 3 * group[order], rng


def assert_sound(partition, labels, group):
    """No group is on two sides, every class is learned, and only relatives are dropped."""
    train, validation, test = (set(group[side]) for side in sides(partition))
    assert not (train & validation or train & test or validation & test)
    assert set(labels[partition.train]) == set(labels[partition.validation]) == set(labels)
    used = np.concatenate(sides(partition))
    assert len(set(used)) == len(used)
    assert set(np.delete(group, used)) <= validation | test
    return len(labels) - len(used)


@seeded
@given(lopsided(), st.integers(0, 99), st.floats(0.05, 0.6), st.floats(0.05, 0.6))
def test_pooled_split_loses_no_row_and_divides_no_group(data, seed, test, validation):
    labels, group, _ = data
    result = split(labels, group, seed=seed, test_fraction=test, validation_fraction=validation)
    assert assert_sound(result.final, labels, group) == 0
    assert set(labels[result.final.test]) == set(labels)
    assert not (result.has_relative.any() or result.has_copy.any() or result.folds)


@seeded
@given(lopsided(), st.sampled_from([0, 0.15]), st.sampled_from([0, 0.02, 0.3]))
def test_a_given_split_is_kept_without_relatives_or_pooled(data, validation, leakiness):
    labels, group, rng = data
    shares = [0.8 - validation, validation, 0.2]
    by_row, by_group = (rng.choice(SIDES, n, p=shares) for n in (len(group), group.max() + 1))
    own = np.where(rng.random(len(group)) < leakiness, by_row, by_group[group])
    result = split(labels, group, splits=own)
    n_dropped = assert_sound(result.final, labels, group)
    if says(result, "all images were pooled"):
        assert n_dropped == 0
    else:
        np.testing.assert_array_equal(result.final.test, np.flatnonzero(own == "test"))


@seeded
@given(lopsided(), st.integers(3, 6))
def test_folds_test_every_row_once_in_each_repeat(data, n_folds):
    labels, group, _ = data
    result = split(labels, group, "folds", n_folds=n_folds, n_repeats=2)
    assert assert_sound(result.final, labels, group) == len(result.final.test) == 0
    assert [len(repeat) for repeat in result.folds] == [n_folds] * 2
    for repeat in result.folds:
        assert sorted(np.concatenate([fold.test for fold in repeat])) == list(range(len(labels)))
        assert [assert_sound(fold, labels, group) for fold in repeat] == [0] * n_folds


@pytest.mark.parametrize("n_folds", [4, 5, 6])
@pytest.mark.parametrize("seed", range(5))
def test_classes_with_fewer_groups_than_folds_still_fill_every_fold(n_folds, seed):
    group = np.repeat(np.arange(6), [60, 5, 2, 1, 1, 1])
    (folds,) = split(group // 3, group, "folds", n_folds=n_folds, seed=seed).folds
    assert len(folds) == n_folds
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(group)))
    assert [assert_sound(fold, group // 3, group) for fold in folds] == [0] * n_folds


def test_shares_are_met_in_each_class_and_follow_the_seed():
    group = np.repeat(np.arange(300), np.random.default_rng(0).integers(1, 30, 300))
    labels = np.digitize(group, [200, 270])
    first, again, other = (split(labels, group, seed=seed).final for seed in (1, 1, 2))
    for side, share in zip(sides(first), (0.64, 0.16, 0.2), strict=True):
        np.testing.assert_allclose(
            np.bincount(labels[side]) / np.bincount(labels), share, atol=0.03
        )
    np.testing.assert_array_equal(first.test, again.test)
    assert np.isin(first.test, other.test).mean() < 0.5


@pytest.mark.parametrize(("n_relatives", "is_kept"), [(10, True), (11, False)])
def test_the_test_set_is_kept_unless_that_costs_over_half_of_a_class(n_relatives, is_kept):
    labels, own = np.repeat([0, 1], 24), np.tile(["train"] * 20 + ["test"] * 4, 2)
    group = np.arange(48)
    group[:n_relatives] = 23
    result = split(labels, group, splits=own)
    assert assert_sound(result.final, labels, group) == (n_relatives if is_kept else 0)
    assert says(result, "was kept" if is_kept else "over half of 'a'")


def test_own_validation_set_is_kept_and_cleared_of_relatives():
    labels, own = np.repeat([0, 1], 12), np.tile(np.repeat(SIDES, [6, 3, 3]), 2)
    group = np.arange(24)
    group[0], group[7] = 6, 9
    final = split(labels, group, splits=own).final
    assert final.validation.tolist() == [6, 8, 18, 19, 20]
    assert final.train.tolist() == [*range(1, 6), *range(12, 18)]


def test_own_validation_set_is_drawn_again_if_it_lacks_a_class():
    labels = np.repeat([0, 1], 12)
    own = np.concatenate([np.repeat(SIDES, [6, 3, 3]), np.repeat(SIDES, [9, 0, 3])])
    result = split(labels, np.arange(24), splits=own)
    assert assert_sound(result.final, labels, np.arange(24)) == 0
    assert result.final.test.tolist() == [9, 10, 11, 21, 22, 23]
    assert says(result, "drawn again")


def test_published_split_stands_and_marks_its_leaks():
    own = np.tile(np.repeat(SIDES, [2, 1, 3]), 2)
    picture, group = np.arange(12), np.arange(12)
    picture[3] = group[3] = 0
    group[4], group[10] = 2, 11
    result = split(np.repeat([0, 1], 6), group, "published", splits=own, picture=picture)
    for side, name in zip(sides(result.final), SIDES, strict=True):
        np.testing.assert_array_equal(side, np.flatnonzero(own == name))
    assert np.flatnonzero(result.has_copy).tolist() == [3]
    assert np.flatnonzero(result.has_relative).tolist() == [3, 4]


def test_published_without_a_split_is_stratified_and_ignores_groups():
    labels = np.repeat([0, 1], [100, 50])
    result = split(labels, labels, "published", test_fraction=0.3)
    assert np.bincount(labels[result.final.test]).tolist() == [30, 15]
    assert result.has_relative.sum() == 45


def test_published_tests_on_the_validation_folder_if_there_is_no_other():
    own = np.tile(["train"] * 8 + ["validation"] * 2, 2)
    final = split(np.repeat([0, 1], 10), np.arange(20), "published", splits=own).final
    assert final.test.tolist() == [8, 9, 18, 19]
    assert len(final.train) + len(final.validation) == 16


def test_given_folds_stand_and_relatives_that_cross_them_are_dropped():
    labels, folds, group = np.arange(30) % 2, np.repeat([5, 7, 9], 10), np.arange(30)
    group[10] = 0
    (repeat,) = split(labels, group, "folds", folds=folds, n_folds=10).folds
    assert [set(folds[fold.test]) for fold in repeat] == [{5}, {7}, {9}]
    assert [assert_sound(fold, labels, group) for fold in repeat] == [1, 1, 0]


def test_a_class_of_two_groups_is_learned_but_not_tested():
    labels = np.repeat([0, 1], [10, 2])
    result = split(labels, np.arange(12))
    assert_sound(result.final, labels, np.arange(12))
    assert says(result, "no image of 'b'")


def test_three_patients_who_each_have_every_class_are_enough():
    labels, group = np.tile([0, 1, 2], 3), np.repeat([0, 1, 2], 3)
    assert [len(side) for side in sides(split(labels, group).final)] == [3, 3, 3]


@pytest.mark.parametrize("kind", ["grouped", "folds"])
@pytest.mark.parametrize("group", [[0] * 8, [0, 1, 2, 3, 4, 4, 4, 4], [0, 0, 1, 1, 2, 2, 3, 3]])
def test_too_few_groups_are_refused(kind, group):
    with pytest.raises(UserError, match="too few groups"):
        split(np.repeat([0, 1], 4), group, kind)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kind": "folds", "n_folds": 21}, "too few groups for 21 folds"),
        ({"kind": "folds", "folds": [1] * 20}, "fold column has one value"),
        (
            {"kind": "published", "splits": ["train"] * 10 + ["test"] * 10},
            "no training image of 'b'",
        ),
    ],
)
def test_bad_settings_are_named(changes, message):
    with pytest.raises(UserError, match=message):
        split(np.repeat([0, 1], 10), np.arange(20), **changes)
