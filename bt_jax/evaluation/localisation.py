"""Scores for explanations: do they find the lesion, and does the model rely on what they mark?"""

import numpy as np
from jaxtyping import Bool, Float, UInt8
from PIL import Image
from scipy import ndimage

Map = Float[np.ndarray, "h w"]

_RANDOM_CELLS = 12  # Across a random map, which is then about as smooth as a real one.
_COARSE_SIDE = 32  # Enough for what is smooth.


def locate_lesion(heat: Map, mask: Bool[np.ndarray, "h w"]) -> dict[str, float]:
    """The pointing game, which an empty map loses, and the overlap of the map's hotter half."""
    peak = heat.argmax()
    hot = (heat >= heat.flat[peak] / 2) & (heat.flat[peak] > 0)
    return {
        "pointing": float(hot.flat[peak] and mask.flat[peak]),
        "overlap": np.count_nonzero(hot & mask) / np.count_nonzero(hot | mask),
        "chance": np.count_nonzero(mask) / mask.size,
    }


def random_map(image: UInt8[np.ndarray, "h w"], rng: np.random.Generator) -> Map:
    """Smooth, and on the head: deleting background would be too easy to beat."""
    cells = Image.fromarray(rng.random((_RANDOM_CELLS, _RANDOM_CELLS), np.float32))
    heat = np.asarray(cells.resize(image.shape[::-1], Image.Resampling.BICUBIC))
    return heat + _head(image)


def deletions(
    image: UInt8[np.ndarray, "h w"], heat: Map, shares: tuple[float, ...]
) -> list[UInt8[np.ndarray, "h w"]]:
    """The image with each share of its hottest pixels filled in from those around them.

    A black hole would itself look like a lesion, and a plain blur would leave a bright one there.
    """
    keeps = (heat <= cut for cut in np.quantile(heat, 1 - np.array(shares)))
    return [np.where(keep, image, _blurred(image, keep)) for keep in keeps]


def rank_correlation(image: UInt8[np.ndarray, "h w"], first: Map, second: Map) -> float:
    """Spearman's, over the head: any two maps agree on the background. 0 if either is flat."""
    from scipy.stats import spearmanr

    step = max(1, min(first.shape) // _COARSE_SIDE)
    head = _head(image)[::step, ::step]
    pair = [np.nan_to_num(heat[::step, ::step][head]) for heat in (first, second)]
    if any(len(np.unique(heat)) < 2 for heat in pair):
        return 0.0
    return float(spearmanr(*pair).statistic)


def _head(image: np.ndarray) -> Bool[np.ndarray, "h w"]:
    return _blurred(image, np.ones(image.shape, bool)) > image.mean()


def _blurred(image: np.ndarray, keep: np.ndarray) -> UInt8[np.ndarray, "h w"]:
    """The local mean of the pixels to `keep`."""

    def smooth(values: np.ndarray) -> np.ndarray:
        whole = Image.fromarray(values.astype(np.float32))
        coarse = whole.resize((_COARSE_SIDE, _COARSE_SIDE), Image.Resampling.BOX)
        return ndimage.gaussian_filter(np.asarray(coarse, float), 2, radius=_COARSE_SIDE)

    means = Image.fromarray((smooth(image * keep) / smooth(keep)).round().astype(np.uint8))
    return np.asarray(means.resize(image.shape[::-1], Image.Resampling.BILINEAR))
