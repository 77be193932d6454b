"""From a config's name and command-line overrides to a locked config. It imports nothing heavy."""

import ast
import difflib
import importlib.util
import inspect
import runpy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from bt_jax.core.errors import UserError
from bt_jax.pipeline.sweep.settings import add_sweep

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def load_config(spec: str, overrides: Mapping[str, str], *, sweep: bool = False) -> ConfigDict:
    """`spec` is a file or a packaged config's name, and may end in ":variant"."""
    name, variant = _split_spec(spec)
    get_config = runpy.run_path(str(_find(name))).get("get_config")
    if get_config is None or (variant and not inspect.signature(get_config).parameters):
        raise UserError(f"--config={spec}: the file needs a get_config({variant and 'variant'}).")
    try:
        config = (get_config(variant) if variant else get_config()).lock()
    except (AttributeError, KeyError, TypeError) as error:  # How a ConfigDict refuses a setting.
        raise UserError(f"--config={spec}: {error}") from None
    if "sweep" in config and not sweep:
        raise UserError(f"--config={spec} describes a sweep. Run: bt-jax sweep --config={spec}")
    if sweep and "sweep" not in config:
        add_sweep(config, {})
    for key, text in overrides.items():
        section, field = find_setting(config, key, "--config.")
        section[field] = _parse(key, text, section.get_type(field), section[field])
    return config


def find_setting(config: ConfigDict, key: str, prefix: str = "") -> tuple[ConfigDict, str]:
    """The section and field that a dotted `key` names. Messages put `prefix` before a key."""
    fields = dict(_fields(config))
    if key not in fields:
        near = difflib.get_close_matches(key, fields, n=1)
        hint = f"Did you mean {prefix}{near[0]}?" if near else "See docs/commands.md."
        raise UserError(f"{prefix}{key} is not a setting. {hint}")
    return fields[key]


def config_name(spec: str) -> str:
    name, variant = _split_spec(spec)
    return "-".join(filter(None, [Path(name).stem, variant]))


def names_in(text: str) -> list[str]:
    """The items of a setting that lists names with commas between."""
    return [name.strip() for name in text.split(",") if name.strip()]


def member_kinds(config: ConfigDict) -> list[str]:
    """The kinds of classifier in the vote, each once, without the families that they read."""
    members = names_in(config.classifier.members)
    return list(dict.fromkeys(member.partition(":")[0] for member in members))


def _split_spec(spec: str) -> tuple[str, str]:
    name, _, variant = spec.rpartition(":")
    return (name, variant) if name and variant.isidentifier() else (spec, "")


def _find(name: str) -> Path:
    if (path := Path(name).expanduser()).is_file():
        return path
    package = importlib.util.find_spec("bt_jax.configs")
    folders = (package and package.submodule_search_locations) or []
    packaged = {file.stem: file for folder in folders for file in Path(folder).glob("[!_]*.py")}
    if name not in packaged:
        names = f", or one of {', '.join(sorted(packaged))}" if packaged else ""  # If installed.
        raise UserError(f"--config={name}: there is no such file. Give a path{names}.")
    return packaged[name]


def _fields(section: ConfigDict, prefix: str = "") -> Iterator[tuple[str, tuple[ConfigDict, str]]]:
    for name, value in section.items():
        if isinstance(value, ConfigDict):
            yield from _fields(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", (section, name)


def _parse(key: str, text: str, kind: type, current: Any) -> Any:
    if kind is tuple:
        items = [item.strip("'\"") for item in names_in(text.strip("()[]"))]
        return tuple(_parse(key, item, type(current[0]), None) for item in items)
    try:
        if kind is bool:
            return _TRUTHS[text.lower()]
        if kind is dict:
            return dict(ast.literal_eval(text))
        return kind(text) if kind in (str, int, float) else ast.literal_eval(text)
    except (KeyError, TypeError, ValueError, SyntaxError):
        wanted = {bool: "true or false", int: "a whole number", float: "a number", dict: "a dict"}
        raise UserError(
            f"--config.{key} takes {wanted.get(kind, 'a Python value')}, not {text!r}."
        ) from None
