"""Grey-level co-occurrence matrices, and the 22 statistics of Haralick, Soh and Clausi."""

from itertools import combinations_with_replacement, product

import numpy as np
from jaxtyping import Float, Int, UInt8

from bt_jax.core.arrays import Array, library
from bt_jax.texture.pixels import Raster, Settings, histogram

STATISTICS = (
    "contrast",
    "dissimilarity",
    "homogeneity",
    "inverse_difference",
    "inverse_difference_normalised",
    "inverse_difference_moment_normalised",
    "energy",
    "entropy",
    "maximum_probability",
    "variance",
    "correlation",
    "autocorrelation",
    "cluster_shade",
    "cluster_prominence",
    "sum_average",
    "sum_variance",
    "sum_entropy",
    "difference_variance",
    "difference_entropy",
    "information_correlation_1",
    "information_correlation_2",
    "maximal_correlation",
)
_OFFSETS = {0: (0, 1), 45: (1, 1), 90: (1, 0), 135: (1, -1)}  # Degrees: steps down and right.
_SQUARINGS = 12

Matrices = Float[Array, "n angle level level"]


def names(shape: tuple[int, int], settings: Settings) -> list[str]:
    pairs = combinations_with_replacement(range(settings.levels), 2) if settings.dense else ()
    return [
        *STATISTICS,
        *(f"pair_{i}_{j}_{angle}deg" for angle, (i, j) in product(_OFFSETS, pairs)),
    ]


def count(images: UInt8[Array, "n h w"], settings: Settings) -> Int[Array, "n angle level level"]:
    """How often each level has each other as its neighbour."""
    xp, levels = library(images), settings.levels
    n, height, width = images.shape
    raster = Raster(height, width, gap=1)
    # A pair that reaches outside the image gets a code too large to be counted.
    flat = raster.flatten(images.astype(np.int32) * levels >> 8, fill=levels**2)
    first = xp.minimum(raster.neighbour(flat), levels) * levels
    counts = [
        histogram(first + raster.neighbour(flat, *step), levels**2) for step in _OFFSETS.values()
    ]
    return xp.stack(counts, axis=1).reshape(n, -1, levels, levels)


def features(
    counts: Int[Array, "n angle level level"], shape: tuple[int, int], settings: Settings
) -> Float[Array, "n feature"]:
    """Each statistic's mean over the angles and, if `dense`, the matrices' upper triangles."""
    xp, (height, width) = library(counts), shape
    pairs = [2.0 * (height - down) * (width - abs(right)) for down, right in _OFFSETS.values()]
    p = (counts + counts.mT).astype(np.float32) / np.array(pairs, np.float32)[:, None, None]
    statistics = _statistics(p)
    means = xp.stack([statistics[name] for name in STATISTICS], axis=1).mean(axis=-1)
    if not settings.dense:
        return means
    i, j = np.triu_indices(settings.levels)
    return xp.concatenate([means, p[..., i, j].reshape(len(p), -1)], axis=1)


def _statistics(p: Matrices) -> dict[str, Float[Array, "n angle"]]:
    xp, levels = library(p), p.shape[-1]
    level, total = np.arange(levels, dtype=np.float32), np.arange(2 * levels - 1, dtype=np.float32)
    marginal, sums = p.sum(axis=-1), _antidiagonal_sums(p)
    # By symmetry, each diagonal above the main one has its twin below.
    gaps = _antidiagonal_sums(p[..., ::-1, :])[..., levels - 1 :] * (1 + np.sign(level))

    def expect(shares: Array, values: Array) -> Array:
        return xp.sum(shares * values, axis=-1)

    mean, dissimilarity = expect(marginal, level), expect(gaps, level)
    variance = expect(marginal, (level - mean[..., None]) ** 2)
    contrast = expect(gaps, level**2)
    spread = total - 2 * mean[..., None]
    flat = xp.count_nonzero(marginal, axis=-1) == 1
    correlation = xp.where(flat, 1, 1 - contrast / (2 * variance))
    entropy, marginal_entropy = _entropy(p.reshape(*mean.shape, -1)), _entropy(marginal)
    information = xp.maximum(2 * marginal_entropy - entropy, 0)
    return {
        "contrast": contrast,
        "dissimilarity": dissimilarity,
        "homogeneity": expect(gaps, 1 / (1 + level**2)),
        "inverse_difference": expect(gaps, 1 / (1 + level)),
        "inverse_difference_normalised": expect(gaps, 1 / (1 + level / levels)),
        "inverse_difference_moment_normalised": expect(gaps, 1 / (1 + (level / levels) ** 2)),
        "energy": xp.sqrt(xp.sum(p**2, axis=(-2, -1))),
        "entropy": entropy,
        "maximum_probability": p.max(axis=(-2, -1)),
        "variance": variance,
        "correlation": correlation,
        "autocorrelation": expect(marginal, level**2) - contrast / 2,
        "cluster_shade": expect(sums, spread**2 * spread),
        "cluster_prominence": expect(sums, (spread**2) ** 2),
        "sum_average": 2 * mean,
        "sum_variance": expect(sums, spread**2),
        "sum_entropy": _entropy(sums),
        "difference_variance": expect(gaps, (level - dissimilarity[..., None]) ** 2),
        "difference_entropy": _entropy(gaps),
        "information_correlation_1": xp.where(flat, 0, -information / marginal_entropy),
        "information_correlation_2": xp.sqrt(-xp.expm1(-2 * information)),
        "maximal_correlation": xp.where(flat, 1, _maximal_correlation(p, marginal)),
    }


def _antidiagonal_sums(p: Matrices) -> Float[Array, "n angle total"]:
    """The sums over i + j = 0, 1, …. Cutting padded rows one short slides row i along by i."""
    *batch, levels, _ = p.shape
    padded = library(p).pad(p, ((0, 0), (0, 0), (0, 0), (0, levels))).reshape(*batch, -1)
    return padded[..., :-levels].reshape(*batch, levels, -1).sum(axis=-2)


def _entropy(shares: Float[Array, "*batch share"]) -> Float[Array, "*batch"]:
    return -(shares * library(shares).log(shares + (shares == 0))).sum(axis=-1)


def _maximal_correlation(p: Matrices, marginal: Float[Array, "n angle level"]) -> Array:
    """The root of the second eigenvalue of Haralick's Q.

    Q is similar to the square of p(i, j) / √(p(i) p(j)), whose first eigenvector is √p(i). With
    that removed, repeated squaring finds the next much faster than a batch of eigensolvers does.
    """
    xp = library(p)
    chance = marginal[..., :, None] * marginal[..., None, :]
    rest = (p - chance) / xp.sqrt(chance + (chance == 0))
    q = rest @ rest

    def unit_trace(matrix: Array) -> Array:
        trace = xp.trace(matrix, axis1=-2, axis2=-1)[..., None, None]
        return matrix / xp.where(trace > 0, trace, 1)

    # Three squarings in a row cannot take the leading eigenvalue below the range of a float.
    projector = unit_trace(q)
    for squarings in range(1, _SQUARINGS + 1):
        projector = projector @ projector
        if squarings % 3 == 0:
            projector = unit_trace(projector)
    return xp.sqrt(xp.maximum(xp.sum(projector * q, axis=(-2, -1)), 0))
