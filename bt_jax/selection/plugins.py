"""Finds an optimiser or a fitness from its name, an object, or a reference to the user's code."""

import hashlib
import importlib
import inspect
import marshal
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from sklearn.base import BaseEstimator, is_classifier

from bt_jax.core.errors import UserError
from bt_jax.selection.fitness import FITNESSES
from bt_jax.selection.fitness.adapters import from_classifier, from_function
from bt_jax.selection.fitness.interface import Fitness
from bt_jax.selection.optimisers import OPTIMISERS, gwo
from bt_jax.selection.optimisers.grey_wolf import DEFAULT_TRANSFER
from bt_jax.selection.optimisers.interface import Optimiser


def find_optimiser(choice: Any, transfer: str = DEFAULT_TRANSFER) -> Optimiser:
    found = _find("optimiser", choice, {**OPTIMISERS, "gwo": gwo(transfer)})
    if not isinstance(found, Optimiser):
        raise UserError(
            f"The optimiser {choice!r} is a {type(found).__name__}. "
            "Make it a bt_jax.selection.Optimiser(init, ask, tell)."
        )
    return found


def find_fitness(choice: Any, seed: int) -> Fitness:
    if (classifier := find_classifier(choice)) is not None:
        return from_classifier(classifier, seed)
    found = _find("fitness", choice, FITNESSES)
    if isinstance(found, Fitness):
        return found
    if callable(found) and not isinstance(found, type):
        return from_function(found)
    raise UserError(
        f"The fitness {choice!r} must be a function of (mask, problem), a scikit-learn "
        "classifier, or a bt_jax.selection.Fitness."
    )


def find_classifier(fitness: Any) -> BaseEstimator | None:
    """The scikit-learn classifier that a fitness stands for, if it stands for one."""
    found = _find("fitness", fitness, FITNESSES)
    if isinstance(found, type) and issubclass(found, BaseEstimator):
        found = found()
    return found if isinstance(found, BaseEstimator) and is_classifier(found) else None


def describe_code(choice: Any) -> dict[str, str] | None:
    """The name and SHA-256 of the code behind a choice, or None for a built-in name.

    The name holds no folder, because a model that records it may be handed on.
    """
    if isinstance(choice, str):
        source, _, attribute = choice.rpartition(":")
        if not source:
            return None
        return {"name": f"{Path(source).name}:{attribute}", "sha256": _hash(_load(source))}
    if isinstance(choice, BaseEstimator):
        return {"name": " ".join(repr(choice).split()), "sha256": _hash(type(choice))}
    functions: list[Any]
    if isinstance(choice, Optimiser):
        functions = [choice.ask, choice.init, choice.tell]
    else:
        functions = [choice.errors, choice.prepare] if isinstance(choice, Fitness) else [choice]
    # A partial has neither a name nor source of its own.
    functions = [inspect.unwrap(getattr(function, "func", function)) for function in functions]
    named = [item if hasattr(item, "__qualname__") else type(item) for item in functions]
    return {"name": f"{named[0].__module__}:{named[0].__qualname__}", "sha256": _hash(*named)}


def _find(kind: str, choice: Any, built_in: Mapping[str, Any]) -> Any:
    if not isinstance(choice, str):
        return choice
    if choice in built_in:
        return built_in[choice]
    source, _, attribute = choice.rpartition(":")
    if not source:
        raise UserError(
            f"{kind} must be one of {', '.join(built_in)}, 'path/to/file.py:name' or "
            f"'module:name', not {choice!r}."
        )
    module = _load(source)
    if not hasattr(module, attribute):
        raise UserError(f"{source} defines no {attribute!r}. Put the {kind}'s name after the ':'.")
    return getattr(module, attribute)


def _load(source: str) -> ModuleType:
    try:
        if source.endswith(".py"):
            path = Path(source).expanduser().absolute()
            return _run_file(path, path.read_bytes())
        return importlib.import_module(source)
    except (OSError, ImportError, SyntaxError) as error:
        raise UserError(f"Cannot load {source}: {error}. Check the path and the code.") from error


@cache  # By content: an unchanged file is compiled once, and an edited one is read again.
def _run_file(path: Path, code: bytes) -> ModuleType:
    module = ModuleType(f"bt_jax_user_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses look their module up there.
    exec(compile(code, path, "exec"), vars(module))
    return module


def _hash(*definitions: Any) -> str:
    """Of the files that define them, or of their bytecode where there is none, as in a notebook."""

    def content(definition: Any) -> bytes:
        try:
            return Path(inspect.getfile(definition)).read_bytes()
        except (OSError, TypeError):
            return marshal.dumps(getattr(definition, "__code__", repr(definition)), 2)

    return hashlib.sha256(b"".join(dict.fromkeys(map(content, definitions)))).hexdigest()
