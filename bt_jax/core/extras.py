"""Import what only an optional extra installs."""

import importlib
from types import ModuleType

from bt_jax.core.errors import UserError


def require(module: str, extra: str) -> ModuleType:
    """Imports `module`, or says which extra would install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"This needs the '{extra}' extra, as {error.name} is not installed. "
            f"Install it with: pip install 'bt-jax[{extra}]'"
        ) from error
