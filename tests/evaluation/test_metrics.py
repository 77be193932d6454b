import json

import numpy as np
import pytest
from sklearn import metrics as reference

from bt_jax.evaluation.metrics import RESAMPLES, score, score_patients

RNG = np.random.default_rng(0)
LABELS = RNG.choice(3, 400, p=[0.6, 0.3, 0.1])
SCORES = RNG.integers(1, 5, (400, 3)) + 2 * np.eye(3)[LABELS]  # Few values, so many ties.
PROBABILITIES = SCORES / SCORES.sum(1, keepdims=True)
PREDICTED = PROBABILITIES.argmax(1)


def test_every_figure_matches_scikit_learn():
    ours = score(LABELS, PROBABILITIES, np.arange(400), "abc")
    expected = {
        "accuracy": reference.accuracy_score(LABELS, PREDICTED),
        "balanced_accuracy": reference.balanced_accuracy_score(LABELS, PREDICTED),
        "macro_f1": reference.f1_score(LABELS, PREDICTED, average="macro"),
        "log_loss": reference.log_loss(LABELS, PROBABILITIES),
        "roc_auc": reference.roc_auc_score(LABELS, PROBABILITIES, multi_class="ovr"),
        "majority_accuracy": np.mean(LABELS == 0),
    }
    assert {name: ours[name] for name in expected} == pytest.approx(expected)
    assert ours["confusion_matrix"] == reference.confusion_matrix(LABELS, PREDICTED).tolist()
    for i, name in enumerate("abc"):
        truth, called = np.equal(LABELS, i), np.equal(PREDICTED, i)
        figures = [ours["per_class"][name][key] for key in ("precision", "recall", "f1")]
        wanted = reference.precision_recall_fscore_support(truth, called, average="binary")[:3]
        assert figures == pytest.approx(wanted)
        assert ours["per_class"][name]["specificity"] == reference.recall_score(~truth, ~called)


def test_intervals_are_binomial_and_copies_in_a_group_do_not_narrow_them():
    accuracy = np.mean(PREDICTED == LABELS)
    margin = 1.96 * np.sqrt(accuracy * (1 - accuracy) / 400)
    for copies in (1, 9):
        rows = np.repeat(np.arange(400), copies)
        bounds = score(LABELS[rows], PROBABILITIES[rows], rows, "abc")["intervals"]["accuracy"]
        assert bounds == pytest.approx([accuracy - margin, accuracy + margin], abs=0.008)


def test_intervals_are_scikit_learns_figures_over_the_same_resamples():
    rng, groups, figures = np.random.default_rng(0), np.arange(400) // 4, []
    for _ in range(RESAMPLES):
        weights = np.bincount(rng.integers(100, size=100), minlength=100)[groups]
        figures.append(reference.f1_score(LABELS, PREDICTED, average=None, sample_weight=weights))
    ours = score(LABELS, PROBABILITIES, groups, "abc")
    expected = np.percentile(np.column_stack([figures, np.mean(figures, 1)]), [2.5, 97.5], axis=0)
    found = [ours["per_class"][name]["intervals"]["f1"] for name in "abc"]
    np.testing.assert_allclose([*found, ours["intervals"]["macro_f1"]], expected.T)


def test_a_patient_is_scored_by_the_mean_of_their_slices_for_each_label():
    sure = np.array([0.9, 0.4, 0.4, 0.2, 0.3, 0.45])
    labels, patients = np.array([0, 0, 0, 1, 0, 1]), np.array([7, 7, 7, 7, 3, 5])
    ours = score_patients(labels, np.stack([sure, 1 - sure], 1), patients, patients, "ab")
    assert ours["confusion_matrix"] == [[1, 1], [0, 2]]
    assert (ours["n_patients"], ours["n_images"], ours["all_slices_right"]) == (4, 6, 0.5)
    assert ours["mean_slice_accuracy"] == pytest.approx((1 / 3 + 1 + 0 + 1) / 4)


def test_what_one_class_and_one_group_cannot_show_is_null():
    ours = score(np.zeros(3, int), np.array([[0.9, 0.1]] * 3), np.zeros(3, int), "ab")
    assert (ours["accuracy"], ours["roc_auc"], ours["intervals"]["accuracy"]) == (1, None, None)
    assert ours["per_class"]["b"]["recall"] is None
    assert "NaN" not in json.dumps(ours)
