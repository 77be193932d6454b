import numpy as np
import pytest
from scipy.stats import entropy
from sklearn.feature_selection import mutual_info_classif
from sklearn.metrics import mutual_info_score

from bt_jax.selection import filters
from bt_jax.selection.filters import FILTERS, filter_scores

RNG = np.random.default_rng(0)
LABELS = RNG.choice(3, 200, p=[0.6, 0.3, 0.1])
TABLE = RNG.normal(size=(200, 9)) + LABELS[:, None] * np.linspace(0, 2, 9)


def test_gain_and_ratio_match_their_definitions_on_deciles():
    bins = [np.digitize(column, np.quantile(column, np.arange(1, 10) / 10)) for column in TABLE.T]
    gains = np.array([mutual_info_score(LABELS, column) for column in bins])
    np.testing.assert_allclose(filter_scores("information_gain", TABLE, LABELS), gains)
    spreads = [entropy(np.bincount(column)) for column in bins]
    np.testing.assert_allclose(filter_scores("gain_ratio", TABLE, LABELS), gains / spreads)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_rare_value_keeps_a_bin_of_its_own(sign):
    labels = np.arange(100) < 4
    assert filter_scores("gain_ratio", sign * 1.0 * labels[:, None], labels) == pytest.approx([1])


def test_mutual_information_matches_scikit_learn(monkeypatch):
    monkeypatch.setattr(filters, "_CELLS_AT_ONCE", 800)
    labels = np.concatenate([LABELS[:-1], [7]])  # A class of one row.
    expected = mutual_info_classif(TABLE, labels, random_state=0)
    actual = filter_scores("mutual_information", TABLE, labels)
    np.testing.assert_allclose(actual.clip(0), expected, atol=1e-9)


@pytest.mark.parametrize("name", FILTERS)
def test_signal_beats_noise_beats_a_constant_and_the_table_is_untouched(name):
    table = np.stack([LABELS > 0, RNG.integers(0, 2, 200), np.full(200, 0.1)]).T
    before = table.copy()
    signal, noise, constant = filter_scores(name, table, LABELS)
    assert signal > noise + 0.3
    assert noise > constant
    np.testing.assert_array_equal(table, before)
