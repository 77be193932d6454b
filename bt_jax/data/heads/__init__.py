"""Heads cut out of slices, and made to look as they might from another scanner."""
