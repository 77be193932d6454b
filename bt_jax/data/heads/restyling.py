"""Changes a head's contrast and quality, as another sequence or scanner would."""

import numpy as np
from scipy import ndimage

from bt_jax.data.heads.fields import smooth_noise
from bt_jax.data.heads.framing import Box, Plane, depth_in_head, even_tone

_KNOTS = np.array([0, 0.15, 0.3, 0.4, 0.55, 0.75, 1])  # Tissue is at 0.4, and fluid near 0.15.
# Where the knots go. Neither is the real sequence, but each breaks "brighter means enhancing".
_FLUID_BRIGHT = np.array([0.1, 0.95, 0.62, 0.4, 0.3, 0.55, 0.8])  # As in T2.
_SWELLING_BRIGHT = np.array([0, 0.12, 0.7, 0.42, 0.45, 0.7, 0.8])  # As in FLAIR.


def restyle(head: Plane, rng: np.random.Generator) -> Plane:
    size = len(head)
    steps = np.diff(_KNOTS) * rng.lognormal(0, 0.5, len(_KNOTS) - 1)
    styled = np.interp(head, _KNOTS, np.r_[0, steps.cumsum()] / steps.sum())
    if rng.random() < 0.35:
        curve = (_FLUID_BRIGHT, _SWELLING_BRIGHT)[rng.integers(2)] + rng.normal(
            0, 0.05, len(_KNOTS)
        )
        # Bone and air are dark in every sequence, so only the inside changes.
        inside = Box().cut((depth_in_head(head) / 3 - 2).clip(0, 1), size)
        styled += inside * (np.interp(ndimage.gaussian_filter(head, 1), _KNOTS, curve) - styled)
    styled *= np.exp(rng.uniform(0, 0.15) * smooth_noise(rng, size, 3))
    sharpening = rng.uniform(-1, 1.5) * (rng.random() < 0.6)
    styled += sharpening * (styled - ndimage.gaussian_filter(styled, rng.uniform(1, 3)))
    if rng.random() < 0.4:
        styled += rng.uniform(0, 0.05) * smooth_noise(rng, size, int(size * rng.uniform(0.4, 1)))
    return even_tone(styled.clip(0, rng.uniform(0.7, 1.2)).astype(np.float32))
