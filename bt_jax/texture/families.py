"""The families of features: their names, their settings and what those may be."""

from collections.abc import Sequence
from numbers import Integral

from bt_jax.core.errors import UserError
from bt_jax.texture import glcm, hog, lbp, tamura
from bt_jax.texture.pixels import DENSE_CELL, Settings

# Each has `names`, `count`, which reduces pixels to whole numbers, and `features` of those counts.
MODULES = {"glcm": glcm, "hog": hog, "lbp": lbp, "tamura": tamura}
FAMILIES = tuple(MODULES)
LEVELS = 32
LONGEST_SIDE = 2048


def feature_names(
    shape: tuple[int, int],
    *,
    families: Sequence[str] = FAMILIES,
    levels: int = LEVELS,
    dense: bool = False,
) -> tuple[str, ...]:
    """The names of `extract`'s columns, for images of `shape` (height, width)."""
    _check(shape, families, levels, dense)
    settings = Settings(levels=levels, dense=dense)
    return tuple(
        f"{family}_{name}" for family in families for name in MODULES[family].names(shape, settings)
    )


def _check(shape: tuple[int, int], families: Sequence[str], levels: int, dense: bool) -> None:
    if not 0 < len(families) == len(set(families) & set(FAMILIES)):
        raise UserError(
            f"Texture families must be a list of one or more of {', '.join(FAMILIES)}, each "
            f"named once, not {families!r}."
        )
    if not (isinstance(levels, Integral) and 2 <= levels <= 256):
        raise UserError(f"Texture levels must be a whole number from 2 to 256, not {levels!r}.")
    shortest = 2 * DENSE_CELL if dense else 3  # One block of HOG cells.
    if min(shape) < shortest or max(shape) > LONGEST_SIDE:
        raise UserError(
            f"{'Dense texture' if dense else 'Texture'} features need sides of {shortest} to "
            f"{LONGEST_SIDE} pixels, not {shape[0]} × {shape[1]}. Resize the images."
        )


FEATURE_NAMES = feature_names((128, 128))  # Only the dense names depend on the size.
