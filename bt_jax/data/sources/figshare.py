"""figshare's original `.mat` files, which carry their own labels, patients and masks."""

from pathlib import Path

from bt_jax.core.errors import UserError
from bt_jax.data.readers import explained, matlab
from bt_jax.data.readers.files import open_file
from bt_jax.data.readers.header import Header
from bt_jax.data.sources.entries import Entry, split_named
from bt_jax.data.sources.scans import Survey


def figshare_entries(
    root: str, headers: dict[str, Header], others: list[str], survey: Survey
) -> list[Entry]:
    index = next((path for path in others if Path(path).name.lower() == "cvind.mat"), None)
    survey.left_out(root, [path for path in others if path != index], "that are not images")
    if index is None:
        survey.notes.append("There is no cvind.mat, so the published folds are not known.")
    folds = _folds(index, list(headers)) if index else {}
    return [
        Entry(
            scan,
            0,
            label=scan.headers[0].label,
            split=next(filter(None, map(split_named, scan.name[len(root) :].split("/"))), None),
            fold=folds.get(scan.name),
            mask=scan.rows[0],
        )
        for scan in survey.scans(headers)
    ]


def _folds(index: str, paths: list[str]) -> dict[str, int]:
    with explained(index, "MATLAB"), open_file(index) as stream:
        by_name = {str(n): int(fold) for n, fold in enumerate(matlab.read_folds(stream), start=1)}
    for path in paths:
        if Path(path).stem not in by_name:
            raise UserError(
                f"{index} gives the folds of 1.mat to {len(by_name)}.mat, and none for {path}. "
                "Restore the file's name, or remove cvind.mat."
            )
    return {path: by_name[Path(path).stem] for path in paths}
