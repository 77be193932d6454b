"""Finds the packages. Everything else is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    # configs/ is installed inside bt_jax, so that it claims no top-level name.
    packages=[*find_packages(include=["bt_jax", "bt_jax.*"]), "bt_jax.configs"],
    package_dir={"bt_jax.configs": "configs"},
)
