import numpy as np
import pytest

from bt_jax.core.dealing import grouped_folds
from bt_jax.core.errors import UserError


def test_folds_keep_groups_whole_and_share_each_class_evenly():
    rng = np.random.default_rng(0)
    groups = rng.integers(200, size=1000)
    labels = np.digitize(groups, [20, 80])
    folds = grouped_folds(labels, groups, 5, seed=1)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    for label in range(3):
        counts = np.bincount(folds[labels == label])
        assert counts == pytest.approx([counts.sum() / 5] * 5, abs=4)


def test_classes_of_one_group_each_still_give_two_folds():
    labels = np.repeat([0, 1], 4)
    assert grouped_folds(labels, labels, 5, seed=0).tolist() == labels.tolist()
    with pytest.raises(UserError, match="takes two groups"):
        grouped_folds(labels, np.zeros(8), 5, seed=0)
