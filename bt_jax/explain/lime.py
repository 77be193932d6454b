"""Tabular LIME (paper B, Eqs. 22-24): a weighted linear fit to a model around each row.

Every row takes the same perturbations, measured in standard deviations. The distances, the kernel
weights and the normal equations are then the same too, so they are worked out once, and a row
costs little more than its predictions. Models are often host functions, so this is NumPy.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from bt_jax.core.errors import UserError
from bt_jax.core.progress import progress
from bt_jax.core.threads import map_on_cores

# Eq. 23's σ² for each feature. With it and the ridge, the fit is the lime package's default one.
KERNEL_VARIANCE = 2 * 0.75**2
RIDGE = 1.0

_ROWS_PER_FIT, _ROWS_PER_THREAD = 128, 16
_FEWEST_BLOCKS = 16  # So that every core has work, however few the rows.
_VALUES_PER_PREDICTION = 2**18  # Larger calls to the model fall out of the processor's cache.
_MOST_VALUES_PER_THREAD = 2**23  # Each holds a row's samples. BLAS shares out more than these well.
_ROUNDING = 1e-6  # Probabilities that vary by less than this share of their size are constant.

Predict = Callable[[np.ndarray], ArrayLike]


@dataclass(frozen=True)
class Surrogates:
    """One linear model for each row or, if `predict` answers for several models, each pair."""

    weights: Float[np.ndarray, "row *model feature"]  # Probability per standard deviation.
    intercept: Float[np.ndarray, "row *model"]  # The surrogate's value at the row itself.
    r2: Float[np.ndarray, "row *model"]  # Kernel-weighted; 1 where the model is constant.


def explain_rows(
    predict: Predict,
    rows: Float[np.ndarray, "row feature"],
    scale: Float[np.ndarray, " feature"],
    targets: Int[np.ndarray, " row"],
    *,
    n_samples: int = 5000,
    seed: int = 0,
    thread_safe: bool = False,
) -> Surrogates:
    """Explains the probability of class `targets[i]` around `rows[i]`.

    `predict` maps [m, feature] to [m, class] or [m, model, class]. `scale` is each feature's
    standard deviation in training. A feature whose scale is 0 stays fixed, and gets weight 0.
    A `predict` that is `thread_safe` is called from every core at once.
    """
    rows, scale, targets = np.asarray(rows), np.asarray(scale), np.asarray(targets)
    _check(rows, scale, targets, n_samples)
    rows = rows.astype(np.result_type(rows, np.float32), copy=False)
    varies = scale > 0
    noise = np.random.default_rng(seed).standard_normal((n_samples, varies.sum()), np.float32)
    offsets = np.zeros((n_samples, len(scale)), rows.dtype)
    offsets[:, varies] = noise * scale[varies].astype(rows.dtype)
    fit = _weighted_ridge(noise)

    def explain(block: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return fit(_probabilities(predict, rows[block], offsets, targets[block]))

    is_shared = thread_safe and len(rows) > 1 and offsets.size <= _MOST_VALUES_PER_THREAD
    # Otherwise fits are rare, because after each one BLAS's idle threads hold up the model's.
    size = min(-(-len(rows) // _FEWEST_BLOCKS), _ROWS_PER_THREAD) if is_shared else _ROWS_PER_FIT
    blocks = [slice(start, start + size) for start in range(0, len(rows), size)]
    fits = []
    with progress(None, "LIME", total=len(rows), unit="row") as bar:
        for found in (map_on_cores if is_shared else map)(explain, blocks):
            fits.append(found)
            bar.update(len(found[0]))
    slopes, intercept, r2 = (np.concatenate(parts) for parts in zip(*fits, strict=True))
    weights = np.zeros((*r2.shape, len(scale)))
    weights[..., varies] = slopes
    return Surrogates(weights=weights, intercept=intercept, r2=r2)


def _probabilities(
    predict: Predict,
    rows: Float[np.ndarray, "row feature"],
    offsets: Float[np.ndarray, "sample feature"],
    targets: Int[np.ndarray, " row"],
) -> Float[np.ndarray, "row *model sample"]:
    """Each row's target probability at each of its perturbed copies."""
    step = max(1, _VALUES_PER_PREDICTION // offsets.size)
    chosen = []
    for start in range(0, len(rows), step):
        samples = rows[start : start + step, None] + offsets
        answers = np.asarray(predict(samples.reshape(-1, rows.shape[1])))
        if answers.ndim < 2 or targets.max() >= answers.shape[-1]:
            raise UserError(
                f"Cannot explain class {targets.max()}: the model's answer has shape "
                f"{answers.shape}. It must hold a probability for each class on its last axis."
            )
        answers = answers.reshape(len(samples), len(offsets), *answers.shape[1:])
        chosen.append(answers[np.arange(len(samples)), ..., targets[start : start + step]])
    probabilities = np.moveaxis(np.concatenate(chosen), 1, -1).astype(np.float64, order="C")
    if not np.isfinite(probabilities).all():
        raise UserError(
            "The model gave NaN or infinity for a perturbed row. LIME needs a model that answers "
            "for any real values, including ones outside the range of the training rows."
        )
    return probabilities


def _weighted_ridge(
    noise: Float[np.ndarray, "sample feature"],
) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """A function from outputs [..., sample] to their slopes, intercepts and R² on `noise`."""
    design = noise.astype(np.float64)
    squared_distance = np.einsum("sf,sf->s", design, design)
    kernel = np.exp(-squared_distance / (KERNEL_VARIANCE * max(design.shape[1], 1)))
    share, root = kernel / kernel.sum(), np.sqrt(kernel)
    centre = share @ design
    design -= centre
    design *= root[:, None]
    inverse = np.linalg.inv(design.T @ design + RIDGE * np.eye(design.shape[1]))

    def fit(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        shape = outputs.shape[:-1]
        outputs = outputs.reshape(-1, len(design))
        mean = outputs @ share
        centred = (outputs - mean[:, None]) * root
        total = np.einsum("ms,ms->m", centred, centred)
        changes = total > kernel.sum() * (_ROUNDING * mean) ** 2
        moments = centred @ design * changes[:, None]
        slopes = moments @ inverse
        # By the normal equations, this is the total less the residuals' sum of squares.
        explained = np.einsum("mf,mf->m", slopes, moments + RIDGE * slopes)
        r2 = np.divide(explained, total, out=np.ones_like(total), where=changes)
        intercept = mean - slopes @ centre
        return slopes.reshape(*shape, len(centre)), intercept.reshape(shape), r2.reshape(shape)

    return fit


def _check(rows: np.ndarray, scale: np.ndarray, targets: np.ndarray, n_samples: int) -> None:
    expected = (rows.shape[1:], rows.shape[:1])
    if rows.ndim != 2 or rows.size == 0 or (scale.shape, targets.shape) != expected:
        raise UserError(
            f"LIME got rows of shape {rows.shape}, scale {scale.shape} and targets "
            f"{targets.shape}. Give at least one row, a scale for each column and a target for "
            "each row."
        )
    if not (np.isfinite(rows).all() and np.isfinite(scale).all() and (scale >= 0).all()):
        raise UserError(
            "LIME needs finite rows, and finite scales of 0 or more. Fill in missing values first."
        )
    if targets.dtype.kind not in "iu" or targets.min() < 0:
        raise UserError("LIME's targets must be class numbers from 0, not names or probabilities.")
    unknowns = np.count_nonzero(scale) + 1
    if n_samples <= unknowns:
        raise UserError(
            f"LIME cannot fit {unknowns - 1} features to {n_samples} samples. Select fewer "
            f"features, or raise n_samples to several times {unknowns}."
        )
