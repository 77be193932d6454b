"""Lists of files and problems, cut to a length that a person can read."""

from collections.abc import Iterable

from bt_jax.core.errors import UserError


def unreadable_files(problems: list[str], *, can_skip: bool) -> UserError:
    remedy = ", or add --skip_unreadable (in training, --config.data.skip_unreadable)" * can_skip
    heading = f"{len(problems):,} file(s) cannot be read:"
    return UserError(f"{heading}\n{listed(problems)}\nFix or remove them{remedy}.")


def listed(problems: Iterable[str], limit: int = 200) -> str:
    """One problem a line, each once."""
    return "  " + "\n  ".join(_cut(problems, limit))


def named(names: Iterable[str], limit: int = 5) -> str:
    return ", ".join(_cut(names, limit))


def _cut(items: Iterable[str], limit: int) -> list[str]:
    distinct = list(dict.fromkeys(items))
    rest = len(distinct) - limit
    return distinct[:limit] + ([f"and {rest:,} more"] if rest > 0 else [])
