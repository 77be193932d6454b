"""When two class names mean one class."""

import re
import shlex
import unicodedata
from collections.abc import Mapping, Sequence

from bt_jax.core.errors import UserError

# A sign is no separator ("IDH-" and "IDH+"), and nor is a dash between digits ("1-2" and "12").
_SEPARATOR = re.compile(r"(?<=[^\W\d])[\s_\-]+(?=\w)|(?<=\d)[\s_\-]+(?=[^\W\d])")

_DENIAL = r"(no|non|not|without) ?"
_HEALTHY = re.compile(
    rf"^(no|none)$|\b({_DENIAL}(brain ?)?(tumou?r|lesion)s?|tumou?r ?free|healthy|normal)\b"
)
_UNHEALTHY = re.compile(rf"\b{_DENIAL}(healthy|normal)\b")


def class_key(name: str) -> str:
    """Equal for names that differ only by case, separator, a full stop or the form of a letter."""
    return _SEPARATOR.sub("", unicodedata.normalize("NFKC", name).strip().rstrip(".").casefold())


def sounds_healthy(name: str) -> bool:
    """Not so for "negative" or "0", which may as well be a tumour without some marker."""
    words = " ".join(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold()))
    return bool(_HEALTHY.search(words)) and not _UNHEALTHY.search(words)


def match_classes(
    found: Sequence[str], known: Sequence[str], mapping: Mapping[str, str]
) -> list[int]:
    """For each class found in new data, its index among the classes that a model knows."""
    indices = {class_key(name): index for index, name in enumerate(known)}
    for source, target in mapping.items():
        if class_key(source) not in map(class_key, found):
            raise UserError(
                f"--class_map names {source!r}, but the data's classes are {', '.join(found)}. "
                "Write each pair as DATA_CLASS=MODEL_CLASS."
            )
        if class_key(target) not in indices:
            raise UserError(
                f"--class_map maps {source!r} to {target!r}, but the model's classes are "
                f"{', '.join(known)}. Choose one of those."
            )
    renamed = {class_key(source): class_key(target) for source, target in mapping.items()}
    keys = [renamed.get(key, key) for key in map(class_key, found)]
    unknown = [name for name, key in zip(found, keys, strict=True) if key not in indices]
    if unknown:
        pairs = [*map("=".join, mapping.items()), *(f"{name}=CLASS" for name in unknown)]
        raise UserError(
            f"The model has no class named {' or '.join(map(repr, unknown))}. Add "
            f"{shlex.quote('--class_map=' + ','.join(pairs))}, where each CLASS is one of "
            f"{', '.join(known)}."
        )
    return [indices[key] for key in keys]
