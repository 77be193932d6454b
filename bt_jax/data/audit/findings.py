"""A collection's figures as sentences, for the terminal and the top of the page."""

from collections.abc import Iterator
from typing import NamedTuple

from bt_jax.data.audit.summary import Leak, Summary

_TELLING_GAP = 0.05


class Finding(NamedTuple):
    text: str
    is_problem: bool


def list_findings(summary: Summary) -> list[Finding]:
    """Problems first."""
    return sorted(_findings(summary), key=lambda finding: not finding.is_problem)


def _findings(summary: Summary) -> Iterator[Finding]:
    total = summary.total
    yield from map(_leak, summary.leaks)
    yield Finding(
        f"The {total.images:,} images show {total.pictures:,} distinct pictures.",
        total.pictures < total.images,
    )
    if summary.two_labels:
        yield Finding(
            f"Pictures whose copies carry different labels: {summary.two_labels:,}.", True
        )
    for other, n_copies in total.copied_in.items():
        verdict = ", so neither is an external test for the other" if n_copies else ""
        yield Finding(f"Images with a copy in {other}: {n_copies:,}{verdict}.", n_copies > 0)
    if summary.nearest_neighbour:
        (split, accuracy), (_, grouped) = summary.nearest_neighbour.items()
        yield Finding(
            f"A nearest neighbour on raw pixels scores {accuracy:.1%} on {split}, and "
            f"{grouped:.1%} on grouped folds.",
            accuracy - grouped > _TELLING_GAP,
        )
    else:
        yield Finding("There is one class or one group, so no model can be scored.", True)
    for shortcut in summary.shortcuts:
        verdict = "predicts" if shortcut.is_telling else "does not clearly predict"
        yield Finding(
            f"An image's {shortcut.clue} alone {verdict} its label: balanced accuracy "
            f"{shortcut.balanced_accuracy:.1%}, where chance is {shortcut.chance:.1%}.",
            shortcut.is_telling,
        )
    if summary.largest_group > max(total.images / 2, 1):
        yield Finding(
            f"One group swallows the data: it holds {summary.largest_group:,} images.", True
        )
    if summary.blank:
        yield Finding(f"Blank images, which are matched with nothing: {summary.blank:,}.", True)
    if summary.inherited_patients:
        yield Finding(
            f"Images that inherit a patient from a copy: {summary.inherited_patients:,}.", False
        )
    if unknown := total.images - total.with_patient:
        yield Finding(
            f"Images whose patient is unknown: {unknown:,}. Look-alike slices stand in for "
            "patients there, and find only part of the leakage.",
            True,
        )


def _leak(leak: Leak) -> Finding:
    text = (
        f"Of the {leak.images:,} images in {leak.held_out}, {leak.by_picture:,} "
        f"({leak.by_picture / leak.images:.0%}) have a copy in {leak.learned_from}."
    )
    if leak.by_patient is not None:
        text += f" Counting slices of the same patient, {leak.by_patient:,} have a relative there."
    if leak.by_group > (leak.by_patient or leak.by_picture):
        text += f" With look-alikes, it is {leak.by_group:,}."
    return Finding(text, leak.by_group > 0)
