"""Class folders, with or without split folders above them, on disk or in a zip."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from bt_jax.core.errors import UserError
from bt_jax.core.types import Row
from bt_jax.data.class_names import class_key
from bt_jax.data.readers import file_digest
from bt_jax.data.readers.messages import named
from bt_jax.data.sources.entries import WHY_NOT_VOLUMES, Entry, split_named
from bt_jax.data.sources.figshare import figshare_entries
from bt_jax.data.sources.scans import Scan, Survey

# A head is about 150 mm across, and few tumours reach 90 mm.
_WHOLE_SERIES_MM = 100
_WHOLE_SERIES_SLICES = 12
_FEWEST_PATIENT_FOLDERS = 5  # Fewer are more likely batches or sequences, and could not be split.

_Chains = dict[str, list[str]]  # For each image that lies in a folder, its `_folders`.
_Places = dict[str, tuple[str | None, str]]


def folder_entries(root: str, survey: Survey) -> list[Entry]:
    headers, others = survey.folder(root)
    if not headers and survey.problems:
        return []
    if not headers:
        raise UserError(f"{root} holds no images. {_advice(others)}")
    if all(header.label for header in headers.values()):
        return figshare_entries(root, headers, others, survey)
    survey.left_out(root, others, "that are not images")
    top, chains = _below_wrappers(root, list(headers))
    for copy in _second_copies(top, chains, survey):
        headers = {path: header for path, header in headers.items() if not path.startswith(copy)}
        chains = {path: chain for path, chain in chains.items() if path in headers}
        others = [path for path in others if not path.startswith(copy)]
    places = _places(top, chains, others)
    if not places:
        raise UserError(f"The images in {top} are not in class folders. {_advice(others)}")
    survey.left_out(root, [path for path in headers if path not in places], "in no class folder")
    masks = _masks_beside(list(places))
    mask_files = {mask.path for mask in masks.values()}
    scans = survey.scans({path: headers[path] for path in places if path not in mask_files})
    _refuse_volumes(scans)
    patients = _patient_folders(chains, places)
    if patients:
        count = len(set(patients.values()))
        survey.notes.append(
            f"The {count:,} numbered folders inside the classes are read as patients."
        )
    return [
        Entry(
            scan,
            index,
            label=places[row.path][1],
            split=places[row.path][0],
            mask=masks.get(row.path),
            # A DICOM header knows better than a folder's name.
            patient=() if scan.headers[index].series else patients.get(row.path, ()),
        )
        for scan in scans
        for index, row in enumerate(scan.rows)
    ]


def _advice(others: list[str]) -> str:
    tables = [path for path in others if path.lower().endswith(".csv")]
    manifest = f"a manifest (perhaps {named(tables, 3)})" if tables else "a CSV manifest"
    return f"Give a folder that has a folder of images for each class, or {manifest}."


def _folders(top: str, path: str) -> list[str]:
    """The names of the folders between `top` and a path; none if it lies elsewhere."""
    return path[len(top) + 1 :].split("/")[:-1] if path.startswith(f"{top}/") else []


def _below_wrappers(root: str, paths: list[str]) -> tuple[str, _Chains]:
    """Steps into a lone folder while most of its images lie in folders of their own."""
    chains = {path: chain for path in paths if (chain := _folders(root, path))}
    names = {chain[0] for chain in chains.values()}
    if len(names) != 1 or 2 * sum(len(chain) > 1 for chain in chains.values()) <= len(chains):
        return root, chains
    return _below_wrappers(f"{root}/{names.pop()}", paths)


def _second_copies(top: str, chains: _Chains, survey: Survey) -> Iterator[str]:
    """Kaggle's zip of Navoneel's collection has `yes` and `no` again, in a folder beside them."""
    below: dict[str, set[str]] = {}
    for chain in chains.values():
        below.setdefault(chain[0], set()).add(chain[1] if len(chain) > 1 else "")
    for name, children in below.items():
        if not children <= below.keys() - {name}:
            continue
        folder = f"{top}/{name}"
        copies = [path for path, chain in chains.items() if chain[0] == name]
        if any(file_digest(path) != file_digest(top + path[len(folder) :]) for path in copies):
            raise UserError(
                f"{folder} repeats the folders beside it ({named(sorted(children))}) with other "
                "images. Merge the two, or move one away."
            )
        survey.notes.append(f"Left out {name}, whose {len(copies):,} files repeat those beside it.")
        yield f"{folder}/"


def _places(top: str, chains: _Chains, others: list[str]) -> _Places:
    """The split and class of each image that has a class."""
    outer = {chain[0]: split_named(chain[0]) for chain in chains.values()}
    if any(outer.values()) and not all(outer.values()):
        strays = sorted(name for name, split in outer.items() if not split)
        raise UserError(
            f"{top} has {named(strays)} beside {named(sorted(outer.keys() - strays))}, so it is "
            "not clear which folders are classes. Keep only split folders or only class folders."
        )
    inner = {chain[1] if len(chain) > 1 else "" for chain in chains.values()}
    depth = 1 if any(outer.values()) else 0
    split_depth = 0 if depth else 1 if all(map(split_named, inner)) else None
    places = {
        path: (
            None if split_depth is None else split_named(chain[split_depth]),
            chain[depth].removesuffix(".zip"),
        )
        for path, chain in chains.items()
        if len(chain) > depth
    }
    classes = {class_key(label) for _, label in set(places.values())}
    if "masks" in classes:
        raise UserError(f"{top} has a folder of masks, which is no class. {_advice(others)}")
    for path in others:
        chain = _folders(top, path)
        is_class = (
            path.endswith("/") and len(chain) == depth + 1 and (not depth or chain[0] in outer)
        )
        if places and is_class and class_key(chain[depth]) not in classes:
            raise UserError(
                f"The class folder {path[:-1]} holds no readable image. Fill it or remove it."
            )
    return places


def _patient_folders(chains: _Chains, places: _Places) -> dict[str, tuple[tuple[str, str]]]:
    """Reads `glioma/patient_07/1.png` as a patient's, if its class has several such folders."""
    by_class: dict[str, dict[str, str]] = defaultdict(dict)
    for path, (split, label) in places.items():
        below = chains[path][2 if split else 1 :]
        if name := next((name for name in below if any(map(str.isdigit, name))), None):
            by_class[class_key(label)][path] = name
    return {
        path: (("folder", name),)
        for folders in by_class.values()
        if len(set(folders.values())) >= _FEWEST_PATIENT_FOLDERS
        for path, name in folders.items()
    }


def _masks_beside(paths: list[str]) -> dict[str, Row]:
    """Pairs `1.jpg` with `1_mask.png`, which would otherwise be trained on as an image."""
    stems = {path.rpartition(".")[0]: path for path in paths}
    return {
        path: Row(mask) for path in paths if (mask := stems.get(f"{path.rpartition('.')[0]}_mask"))
    }


def _refuse_volumes(scans: list[Scan]) -> None:
    whole = [scan.name for scan in scans if scan.is_volume or _is_whole_series(scan)]
    if whole:
        raise UserError(
            f"{named(whole, 3)}: a whole volume or series cannot take the label of its folder, "
            f"because {WHY_NOT_VOLUMES}. Give a CSV manifest with a `mask` or a `slice` column."
        )


def _is_whole_series(scan: Scan) -> bool:
    """Whether a series spans the head, rather than being slices picked for what they show."""
    if len(scan.rows) < _WHOLE_SERIES_SLICES:
        return False
    members = [header.series for header in scan.headers if header.series]
    plane, count = Counter(member.plane for member in members).most_common(1)[0]
    positions = [member.position for member in members if member.plane == plane]
    return count >= _WHOLE_SERIES_SLICES and max(positions) - min(positions) >= _WHOLE_SERIES_MM
