"""Patients as numbers. The IDs that they were made from go no further."""

import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from bt_jax.data.sources.entries import Entry

_UNKNOWN = re.compile(r"#?n/?a|nan|null|none|unknown|[-?.]+", re.IGNORECASE)
_PLACEHOLDER = re.compile(
    rf"{_UNKNOWN.pattern}|anon(ymous|ymi[sz]ed)?|de-?identified|removed|patient ?(id)?|x+|0+",
    re.IGNORECASE,
)


def number_patients(entries: Sequence[Entry], notes: list[str]) -> Int[np.ndarray, " row"] | None:
    """Numbers rows alike if anything says that they show one person; -1 if nothing is known."""
    headers = [entry.scan.headers[entry.index] for entry in entries]
    if not any(
        entry.patient or header.patient or header.series or entry.scan.is_volume
        for entry, header in zip(entries, headers, strict=True)
    ):
        return None
    given = [
        [
            (column, cell.casefold())
            for column, cell in entry.patient
            if not _UNKNOWN.fullmatch(cell)
        ]
        for entry in entries
    ]
    if unknown := sum(
        bool(e.patient) and not cells for e, cells in zip(entries, given, strict=True)
    ):
        notes.append(f"{unknown:,} row(s) have a patient such as N/A, which is read as unknown.")
    labels = [entry.label for entry in entries]
    series = [header.series.uid if header.series else "" for header in headers]
    studies = [header.series.study_uid if header.series else "" for header in headers]
    ids = _unless_constant([header.patient for header in headers], labels, studies)
    ids = ["" if _PLACEHOLDER.fullmatch(text) else text for text in ids]
    studies, series = _unless_constant(studies, labels, ids), _unless_constant(series, labels, ids)

    clues: list[list[object]] = []
    known, placeholders = [], 0
    for row, entry in enumerate(entries):
        known.append(bool(given[row] or ids[row]))
        placeholders += bool(headers[row].patient and not known[row])
        from_header = [
            ("patient", ids[row].casefold()),
            ("study", studies[row]),
            ("series", series[row]),
        ]
        clues.append([*(given[row] or (clue for clue in from_header if clue[1]))])
        if entry.scan.is_stack:
            clues[row].append(("scan", entry.scan.name))
    if placeholders:
        notes.append(
            f"The patient ID of {placeholders:,} slice(s) is a placeholder, so they are grouped "
            "by study. If a patient has several studies, give a manifest with a `patient` column."
        )
    groups = _connect(clues)
    # A slice alone in its study tells nothing of who it shows.
    is_known = np.array(known) | (np.bincount(groups)[groups] > 1)
    if not is_known.any():
        return None
    numbers = np.full(len(entries), -1)
    numbers[is_known] = np.unique(groups[is_known], return_inverse=True)[1]
    return numbers


def _unless_constant(identifiers: list[str], *witnesses: list[str]) -> list[str]:
    """Blanks an identifier that is the only one, although its rows differ in their witnesses."""
    seen = {row for row in zip(identifiers, *witnesses, strict=True) if row[0]}
    is_constant = len(seen) > 1 and len({row[0] for row in seen}) == 1
    return [""] * len(identifiers) if is_constant else identifiers


def _connect(clues: list[list[object]]) -> Int[np.ndarray, " row"]:
    """Numbers that are equal for rows that a chain of shared clues connects."""
    from bt_jax.data.copies import connect  # It loads SciPy, which `find_rows` does not need.

    first_with: dict[object, int] = {}
    links = [
        (row, first_with.setdefault(clue, row)) for row, own in enumerate(clues) for clue in own
    ]
    return connect(len(clues), *np.array(links, int).reshape(-1, 2).T)
