"""Import what only an optional extra installs."""

import importlib
import importlib.util
from types import ModuleType

from bt_jax.core.errors import UserError


def require(module: str, extra: str) -> ModuleType:
    """Imports `module`, or says which extra would install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise _missing(error.name or module, extra) from error


def ensure(package: str, extra: str) -> None:
    """The same refusal, before any long stage and without importing `package`."""
    if importlib.util.find_spec(package) is None:
        raise _missing(package, extra)


def _missing(module: str, extra: str) -> UserError:
    return UserError(
        f"This needs the '{extra}' extra, as {module} is not installed. "
        f"Install it with: pip install 'bt-jax[{extra}]'"
    )
