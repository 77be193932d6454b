"""Temperature scaling (Guo et al., 2017), and how well confidence matches accuracy."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy.special import softmax

Probabilities = Float[np.ndarray, "row class"]

BINS = 15
_FLOOR = 1e-6  # Trees and neighbours give probabilities of 0, which no temperature would move.
_TEMPERATURES = np.exp(np.linspace(-3, 3, 241))
_PRIOR_WIDTH = 1.0  # Of the temperature's logarithm, about 0.
_CORRELATION = 0.1  # Assumed between the errors on two slices of one group.
_UNSEEN_ERRORS = 0.25  # Without this allowance, rows with no error would call for certainty.


def temper(probabilities: Probabilities, temperature: float) -> Probabilities:
    """Softer above 1 and sharper below. The classes keep their order."""
    return softmax(np.log(np.asarray(probabilities, float) + _FLOOR) / temperature, axis=-1)


def fit_temperature(
    probabilities: Probabilities, labels: Int[np.ndarray, " row"], groups: Int[np.ndarray, " row"]
) -> float:
    """The most probable temperature, given rows that the model was not fitted on.

    A group counts as fewer rows than it has, so a few patients leave the temperature near 1.
    """
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    weights = 1 / (1 + _CORRELATION * (sizes[group] - 1))
    n_classes = probabilities.shape[1]
    doubt = _UNSEEN_ERRORS / (weights.sum() + 1)
    targets = np.where(np.eye(n_classes)[labels], 1 - doubt, doubt / (n_classes - 1))
    costs = [
        np.log(temperature) ** 2 / (2 * _PRIOR_WIDTH**2)
        - weights @ (targets * np.log(temper(probabilities, temperature) + 1e-300)).sum(1)
        for temperature in _TEMPERATURES
    ]
    return float(_TEMPERATURES[np.argmin(costs)])


def reliability(labels: Int[np.ndarray, " row"], probabilities: Probabilities) -> dict[str, Any]:
    """The expected calibration error of the top class, and the bins of confidence that make it."""
    confidence, is_right = probabilities.max(1), probabilities.argmax(1) == labels
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    filled = [
        {
            "confidence": float(confidence[rows].mean()),
            "accuracy": float(is_right[rows].mean()),
            "n_images": int(rows.sum()),
        }
        for rows in bins == np.unique(bins)[:, None]
    ]
    gaps = sum(one["n_images"] * abs(one["confidence"] - one["accuracy"]) for one in filled)
    return {"error": gaps / len(labels), "bins": filled}


def referral_curve(
    labels: Int[np.ndarray, " row"], probabilities: Probabilities
) -> dict[str, list[float]]:
    """The accuracy of what is left, once a share of the least confident rows goes to a person."""
    surest_first = np.argsort(-probabilities.max(1), kind="stable")
    is_right = (probabilities.argmax(1) == labels)[surest_first]
    percents = range(0, 51, 5)
    return {
        "referred": [percent / 100 for percent in percents],
        "accuracy": [
            float(is_right[: len(labels) - len(labels) * percent // 100].mean())
            for percent in percents
        ],
    }
