"""Builds the parts from a config, then fits, saves, loads and explains them."""
