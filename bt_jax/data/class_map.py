"""`--class_map`: which of a model's classes each class of new data stands for."""

import itertools
import shlex
from collections.abc import Sequence

from bt_jax.core.errors import UserError
from bt_jax.data.class_names import class_key


def match_classes(
    found: Sequence[str], known: Sequence[str], pairs: Sequence[tuple[str, str]]
) -> tuple[list[str], list[str]]:
    """The name under which each class is scored: those `found` in the data, and the `known` ones.

    Where `pairs` give a found class several of the model's, they share a name such as "a+b".
    """
    meanings = _meanings(found, known, pairs)
    for one, other in itertools.combinations(meanings, 2):
        if one != other and (shared := one & other):
            raise UserError(
                f"--class_map gives the model's class {known[min(shared)]!r} two meanings. Leave "
                "it out of one, or map both of the data's classes alike."
            )
    names = ["+".join(known[place] for place in sorted(meaning)) for meaning in meanings]
    renamed = {place: name for one, name in zip(meanings, names, strict=True) for place in one}
    return names, [renamed.get(place, name) for place, name in enumerate(known)]


def _meanings(
    found: Sequence[str], known: Sequence[str], pairs: Sequence[tuple[str, str]]
) -> list[set[int]]:
    """For each found class, the places of the known ones that it stands for."""
    places = {class_key(name): place for place, name in enumerate(known)}
    mapped: dict[str, set[int]] = {}
    for source, target in pairs:
        if class_key(source) not in map(class_key, found):
            raise UserError(
                f"--class_map names {source!r}, but the data's classes are {', '.join(found)}. "
                "Write each pair as DATA_CLASS=MODEL_CLASS."
            )
        for part in [target] if class_key(target) in places else target.split("+"):
            if class_key(part) not in places:
                raise UserError(
                    f"--class_map maps {source!r} to {part!r}, but the model's classes are "
                    f"{', '.join(known)}. Choose one of those."
                )
            mapped.setdefault(class_key(source), set()).add(places[class_key(part)])
    meanings = {key: {place} for key, place in places.items()} | mapped
    if unknown := [name for name in found if class_key(name) not in meanings]:
        flag = ",".join([*map("=".join, pairs), *(f"{name}=CLASS" for name in unknown)])
        raise UserError(
            f"The model has no class named {' or '.join(map(repr, unknown))}. Add "
            f"{shlex.quote(f'--class_map={flag}')}, where each CLASS is one of {', '.join(known)}."
        )
    return [meanings[class_key(name)] for name in found]
