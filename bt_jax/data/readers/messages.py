"""Lists of files and problems, cut to a length that a person can read."""

from collections.abc import Iterable


def listed(problems: Iterable[str], limit: int = 200) -> str:
    """One problem a line, each once."""
    return "  " + "\n  ".join(_cut(problems, limit))


def named(names: Iterable[str], limit: int = 5) -> str:
    return ", ".join(_cut(names, limit))


def _cut(items: Iterable[str], limit: int) -> list[str]:
    distinct = list(dict.fromkeys(items))
    rest = len(distinct) - limit
    return distinct[:limit] + ([f"and {rest:,} more"] if rest > 0 else [])
