"""Texture features."""
