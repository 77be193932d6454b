import numpy as np
import pytest
from scipy.special import softmax
from sklearn.calibration import calibration_curve

from bt_jax.evaluation.calibration import BINS, fit_temperature, referral_curve, reliability, temper

RNG = np.random.default_rng(0)
LOGITS = 1.5 * RNG.normal(size=(4000, 3))
LABELS = (LOGITS + RNG.gumbel(size=LOGITS.shape)).argmax(1)  # Drawn from their softmax.
ROWS = np.arange(4000)


@pytest.mark.parametrize("sharpening", [0.4, 1, 2])
def test_a_known_distortion_is_undone(sharpening):
    given = softmax(sharpening * LOGITS, 1)
    temperature = fit_temperature(given, LABELS, ROWS)
    assert temperature == pytest.approx(sharpening, rel=0.06)
    assert reliability(LABELS, temper(given, temperature))["error"] < 0.025


@pytest.mark.parametrize("temperature", [0.05, 20])
def test_the_winner_never_changes(temperature):
    given = np.vstack(
        [softmax(9 * LOGITS, 1), [[0, 1, 0], [0, 0.5, 0.5], [0.3333, 0.3333, 0.3334]]]
    )
    assert (temper(given, temperature).argmax(1) == given.argmax(1)).all()


@pytest.mark.parametrize(
    ("confidence", "n", "least", "most"),
    [(0.9, 4, 0.9, 0.96), (1, 4, 0.9, 0.998), (0.9, 200, 0.99, 0.9995), (1, 200, 0.99, 0.9999)],
)
def test_rows_with_no_error_do_not_give_certainty(confidence, n, least, most):
    labels = np.arange(n) % 2
    given = np.where(np.eye(2)[labels], confidence, 1 - confidence)
    assert least < temper(given, fit_temperature(given, labels, np.arange(n))).max() < most


def test_few_patients_move_the_temperature_less_than_as_many_unrelated_rows():
    given = softmax(LOGITS[:60] / 4, 1)
    apart, together = (fit_temperature(given, LABELS[:60], ROWS[:60] // n) for n in (1, 30))
    assert apart < together < 1


def test_reliability_matches_scikit_learn():
    given = softmax(2 * LOGITS, 1)
    right, sure = given.argmax(1) == LABELS, given.max(1)
    accuracy, confidence = calibration_curve(right, sure, n_bins=BINS, strategy="uniform")
    counts = np.histogram(sure, BINS, (0, 1))[0]
    ours = reliability(LABELS, given)
    assert [one["accuracy"] for one in ours["bins"]] == pytest.approx(accuracy)
    assert ours["error"] == pytest.approx(counts[counts > 0] @ np.abs(accuracy - confidence) / 4000)


def test_referral_takes_the_least_confident_first():
    sure = np.linspace(0.55, 1, 10)
    curve = referral_curve(np.array([1, 0, 1, *[0] * 7]), np.stack([sure, 1 - sure], 1))
    assert curve["referred"][:7:2] == [0, 0.1, 0.2, 0.3]
    assert curve["accuracy"][:7:2] == pytest.approx([8 / 10, 8 / 9, 7 / 8, 1])
