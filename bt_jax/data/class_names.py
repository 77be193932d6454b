"""When two class names mean one class."""

import re
import shlex
import unicodedata
from collections.abc import Mapping, Sequence

from bt_jax.core.errors import UserError

# A sign is no separator ("IDH-" and "IDH+"), and nor is a dash between digits ("1-2" and "12").
_SEPARATOR = re.compile(r"(?<=[^\W\d])[\s_\-]+(?=\w)|(?<=\d)[\s_\-]+(?=[^\W\d])")

_HEALTHY = {
    *("no", "none", "negative", "healthy", "normal", "control", "nolesion", "tumorfree"),
    *(f"{prefix}{word}" for prefix in ("no", "non", "not") for word in ("tumor", "tumour")),
}


def class_key(name: str) -> str:
    """Equal for names that differ only by case, separator, a full stop or the form of a letter."""
    return _SEPARATOR.sub("", unicodedata.normalize("NFKC", name).strip().rstrip(".").casefold())


def healthy_class(classes: Sequence[str], name: str) -> int | None:
    """The class called `name`, or with no name given, the one whose name means healthy."""
    wanted = {class_key(name)} if name else _HEALTHY
    found = [i for i, one in enumerate(classes) if class_key(one) in wanted]
    if len(found) > 1 or (name and not found):
        cause = f"there is no class {name!r}" if name else "more than one class sounds healthy"
        raise UserError(f"Set --config.lesion.healthy to one of {', '.join(classes)}: {cause}.")
    return found[0] if found else None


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
