"""When two class names mean one class."""

import re
import unicodedata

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
