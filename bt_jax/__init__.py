"""Brain tumour classification in MRI, with explanations.

Importing this loads nothing heavy: `bt_jax.texture` and the other parts load when first used.
"""

import importlib
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bt_jax.pipeline.model import Model

__version__ = "0.1.0"


def load(workdir: str | Path) -> "Model":
    """The model in a run's folder, or in its `model` folder alone."""
    from bt_jax.core.process import importing

    with importing():
        from bt_jax.pipeline.storage import load_model

    return load_model(Path(workdir).expanduser())


def __getattr__(name: str) -> ModuleType:
    if name in ("selection", "texture"):
        return importlib.import_module(f"bt_jax.{name}")
    raise AttributeError(f"module 'bt_jax' has no attribute {name!r}")
