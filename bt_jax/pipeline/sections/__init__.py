"""Defaults for the settings of single parts."""
