"""Writes small scans in the formats that users have."""

import zipfile

import h5py
import nibabel
import numpy as np
import pydicom
from PIL import Image

AXIAL = (1, 0, 0, 0, 1, 0)


def head(seed=0):
    """An 8-bit slice that uses its whole range, and that no flip or turn leaves alike."""
    y, x = np.mgrid[-1:1:72j, -1:1:64j]
    tissue = 90 + 30 * x + 15 * y + np.random.default_rng(seed).normal(0, 4, x.shape)
    pixels = np.where(x**2 + y**2 < 0.7, tissue, 0).astype(np.uint8)
    pixels[18:26, 20:30] = 255
    return pixels


def _made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_png(path, seed=0):
    Image.fromarray(head(seed)).save(_made(path), "PNG")
    return path


def write_classes(root, folders=("no", "yes"), count=2):
    for number, folder in enumerate(folders):
        for index in range(count):
            write_png(root / folder / f"{index}.png", 10 * number + index)
    return root


def write_zip(path, folder, encoding="utf-8"):
    """No flag says how names are encoded, as in the zips of macOS and of Windows."""

    class Member(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):  # Python's own choice varies with its version.
            return self.filename.encode(encoding), 0

    with zipfile.ZipFile(_made(path), "w") as archive:
        for file in sorted(folder.rglob("*"), reverse=True):
            content = file.read_bytes() if file.is_file() else b""
            member = Member.from_file(file, file.relative_to(folder))
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return path


def write_dicom(path, pixels, *, z=0.0, study=1, series=1, **elements):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.MRImageStorage
    dataset.set_pixel_data(np.ascontiguousarray(pixels, np.int16), "MONOCHROME2", 16)
    dataset.PatientName, dataset.PatientID = "SECRET^NAME", "SECRET-ID"
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = f"1.2.{study}", f"1.2.{study}.{series}"
    dataset.SeriesNumber = series
    dataset.ImageOrientationPatient, dataset.ImagePositionPatient = list(AXIAL), [0, 0, z]
    dataset.update(elements)
    dataset.save_as(_made(path), enforce_file_format=True)
    return path


def write_nifti(path, slices, axes="RAS"):
    """`slices` are upright and go from the bottom up, which makes their transpose LPS."""
    image = nibabel.Nifti1Image(np.stack(slices).T, np.diag([-1.0, -1, 1, 1]))
    stored, wanted = map(nibabel.orientations.axcodes2ornt, ("LPS", axes))
    image.as_reoriented(nibabel.orientations.ornt_transform(stored, wanted)).to_filename(
        _made(path)
    )
    return path


def write_mat(path, variables):
    with h5py.File(_made(path), "w", userblock_size=512) as file:
        for name, value in variables.items():
            file[name] = np.atleast_2d(value).T
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file")
    return path


def write_figshare(folder):
    """The layout of figshare's download: zips of numbered files, beside the folds."""
    for number, (label, patient) in enumerate([(1, "007"), (1, "007"), (2, "7"), (3, "MR1")], 1):
        record = {
            "image": head(number).astype(np.int16) * 9,
            "label": float(label),
            "PID": np.array([ord(letter) for letter in patient], np.uint16),
            "tumorMask": (head(number) == 255).astype(np.uint8),
        }
        path = folder / f"part{number % 2}" / f"{number}.mat"
        write_mat(path, {f"cjdata/{name}": value for name, value in record.items()})
    for part in "part0", "part1":
        write_zip(folder / "download" / f"{part}.zip", folder / part)
    write_mat(folder / "download" / "cvind.mat", {"cvind": [5.0, 5, 1, 2]})
    (folder / "download" / "README.txt").write_text("About these files.")
    return write_zip(folder / "1512427.zip", folder / "download")
