"""Texture features: GLCM, HOG, LBP and Tamura's (paper B, section 3)."""

from bt_jax.texture.batches import extract
from bt_jax.texture.families import FAMILIES, FEATURE_NAMES, feature_names

__all__ = ["FAMILIES", "FEATURE_NAMES", "extract", "feature_names"]
