"""The statistics of a comparison: stability of a selection, and tests on paired results."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from scipy import stats


def stability(supports: Bool[np.ndarray, "repeat feature"]) -> float:
    """Nogueira, Sechidis and Brown's (2018) index: 1 for equal subsets, 0 for random ones."""
    share = supports.mean()
    if share == 1:
        return 1.0
    return float(1 - supports.var(axis=0, ddof=1).mean() / (share * (1 - share)))


def holm(p_values: Sequence[float]) -> np.ndarray:
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(scaled).clip(max=1)[np.argsort(order)]


def paired_tests(
    names: Sequence[str], results: Float[np.ndarray, "optimiser block"]
) -> Iterator[dict[str, Any]]:
    """Friedman's test if there are three optimisers, then Wilcoxon's on each pair, with Holm."""
    results = results.round(7)  # Rounding error must not break a tie.
    if len(names) >= 3:
        differ = (results != results[0]).any()
        p = float(stats.friedmanchisquare(*results).pvalue) if differ else 1.0
        yield {
            "test": "friedman",
            "first": "",
            "second": "",
            "difference": "",
            "p": p,
            "p_holm": "",
        }
    pairs = list(combinations(range(len(names)), 2))
    gaps = [(results[first] - results[second]).round(7) for first, second in pairs]
    p_values = [float(stats.wilcoxon(gap).pvalue) if gap.any() else 1.0 for gap in gaps]
    for (first, second), gap, p, adjusted in zip(
        pairs, gaps, p_values, holm(p_values), strict=True
    ):
        yield {
            "test": "wilcoxon",
            "first": names[first],
            "second": names[second],
            "difference": float(gap.mean()),
            "p": p,
            "p_holm": float(adjusted),
        }
