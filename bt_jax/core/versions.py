"""The versions that a run or benchmark records."""

import importlib.metadata
import itertools
import platform
from collections.abc import Iterable


def installed_versions(libraries: Iterable[str]) -> dict[str, str]:
    """Python's version, and that of each of `libraries` that is installed."""
    found = {
        name: one.version
        for name in libraries
        for one in itertools.islice(importlib.metadata.distributions(name=name), 1)
    }
    return {"python": platform.python_version(), **found}
