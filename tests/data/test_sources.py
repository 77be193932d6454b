import csv
import shutil
import tempfile
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bt_jax.core.errors import UserError
from bt_jax.data.decoding import decode
from bt_jax.data.readers import read_mask, read_slices
from bt_jax.data.sources import find_rows, load_dataset
from tests.data import scan_files as files
from tests.data.scan_files import head

SPLIT_FOLDERS = ("Training/no", "Training/méningiome b", "Testing/no", "Testing/méningiome b")


def content(path):
    dataset = load_dataset(str(path))
    key = decode(dataset.rows, [], None).key
    return key, dataset.classes, dataset.labels.tolist(), dataset.splits.tolist()


def manifest(folder, *lines):
    (folder / "m.csv").write_text("\n".join(lines))
    return str(folder / "m.csv")


def test_a_zip_with_names_in_some_code_page_is_refused_with_the_cause(tmp_path):
    folder = files.write_classes(tmp_path / "data", SPLIT_FOLDERS)
    with pytest.raises(UserError, match="names in the zip are not UTF-8"):
        content(files.write_zip(tmp_path / "a.zip", folder, "cp437"))


def test_a_zip_made_by_python_keeps_its_accents(tmp_path):
    folder = files.write_classes(tmp_path / "data", SPLIT_FOLDERS)
    assert content(shutil.make_archive(tmp_path / "a", "zip", folder)) == content(folder)


def test_equivalent_layouts_give_one_dataset(tmp_path):
    clean = files.write_classes(tmp_path / "clean", SPLIT_FOLDERS)
    expected = content(clean)
    assert expected[1:] == (["méningiome b", "no"], [0, 0, 1, 1] * 2, ["train"] * 4 + ["test"] * 4)

    messy = shutil.copytree(clean, tmp_path / "outer" / "archive (1)" / "data")
    (messy / "Training").rename(messy / "train")
    (messy / "train/méningiome b").rename(
        messy / unicodedata.normalize("NFD", "train/méningiome b")
    )
    for name in ".DS_Store", "train/no/Thumbs.db", "train/no/._0.png", "../__MACOSX/no/x.png":
        (messy / name).parent.mkdir(parents=True, exist_ok=True)
        (messy / name).write_text("clutter")
    archive = files.write_zip(tmp_path / "a.ZIP", tmp_path / "outer")
    assert content(tmp_path / "outer") == content(archive) == expected
    assert content(archive / "archive (1)") == expected
    assert load_dataset(archive).notes == ()

    (tmp_path / "links").mkdir()
    (tmp_path / "links/train").symlink_to(clean / "Training")
    (tmp_path / "links/test").symlink_to(clean / "Testing")
    (clean / "Training/no/loop").symlink_to(clean / "Training")
    assert content(tmp_path / "links") == expected

    lines = [f"a.ZIP/{Path(row.path).relative_to(archive)}" for row in load_dataset(archive).rows]
    lines = [f"{line},{line.split('/')[4]},{line.split('/')[3]}" for line in reversed(lines)]
    assert content(manifest(tmp_path, "path,label,split", *lines)) == expected


def test_other_files_are_accounted_for(tmp_path):
    files.write_classes(tmp_path)
    files.write_classes(tmp_path / "brain_tumor_dataset")
    files.write_png(tmp_path / "cover.png")
    files.write_png(tmp_path / "yes/1_mask.png")
    (tmp_path / "yes/notes.txt").write_text("text")
    dataset = load_dataset(tmp_path)
    assert (dataset.classes, len(dataset.rows)) == (["no", "yes"], 4)
    assert [bool(mask) for mask in dataset.masks] == [False, False, False, True]
    assert all(name in str(dataset.notes) for name in ("notes.txt", "cover.png", "brain_tumor_d"))
    files.write_png(tmp_path / "brain_tumor_dataset/yes/9.png")
    with pytest.raises(UserError, match="repeats the folders"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("folders", "empty", "message"),
    [
        (["a"], "b", "/b holds no readable image"),
        (["train/a"], "train/b", "train/b holds no readable image"),
        (["."], ".", "not in class folders"),
        ([], ".", "holds no images"),
        (["train/a", "other"], ".", "other beside train"),
        (["images", "masks"], ".", "folder of masks"),
    ],
)
def test_unusable_layouts(tmp_path, folders, empty, message):
    (files.write_classes(tmp_path, folders) / empty).mkdir(exist_ok=True)
    with pytest.raises(UserError, match=message):
        load_dataset(tmp_path)


def test_all_unreadable_files_are_listed_at_once_or_skipped(tmp_path):
    files.write_classes(tmp_path)
    (tmp_path / "no/text.jpg").write_text("text")
    (tmp_path / "no/link.png").symlink_to("gone")
    (tmp_path / "yes/cut.png").write_bytes((tmp_path / "yes/0.png").read_bytes()[:200])
    with pytest.raises(UserError, match=r"(?s)3 file.*link\.png.*text\.jpg.*cut\.png"):
        load_dataset(tmp_path)
    dataset = load_dataset(tmp_path, skip_unreadable=True)
    assert (len(dataset.rows), len(dataset.notes)) == (5, 2)
    found = find_rows([tmp_path / "no", tmp_path / "no/0.png", tmp_path / "gone.zip"])
    assert (len(found.rows), len(found.problems), found.studies) == (2, 3, [None, None])


def test_series_stay_apart_in_spatial_order_and_can_be_chosen(tmp_path):
    for name, z in ("a", 5), ("b", -5), ("c", 0):
        files.write_dicom(tmp_path / f"{name}1", head(), z=z, SeriesDescription="T1 SECRET")
        files.write_dicom(tmp_path / f"{name}2", head(), z=-z, series=2)
    found = find_rows([tmp_path])
    assert [Path(row.path).name for row in found.rows] == ["b1", "c1", "a1", "a2", "c2", "b2"]
    assert [row.slice for row in found.rows] == [0, 1, 2] * 2
    assert found.studies == [f"{tmp_path} (series {n})" for n in (1, 1, 1, 2, 2, 2)]
    assert find_rows(sorted(tmp_path.iterdir())) == found
    assert find_rows([tmp_path], series="2").rows == found.rows[3:]
    chosen = find_rows([tmp_path], series="t1")
    assert chosen.rows == found.rows[:3]
    with pytest.raises(UserError, match=r"series 1.*series 2") as error:
        find_rows([tmp_path], series="9")
    assert "SECRET" not in f"{error.value} {chosen}"


@pytest.mark.parametrize(
    ("ids", "studies", "expected"),
    [
        (["S-b", "S-a", "S-b", "S-c"], [1, 2, 3, 4], [0, 1, 0, 2]),
        (["S-a"] * 4, [1, 1, 2, 3], [0, 0, -1, -1]),
        (["Anonymous", "Anonymous", "S-a", "S-a"], [1, 2, 3, 4], [-1, -1, 0, 0]),
        (["S-a"] * 4, [1] * 4, None),
    ],
)
def test_dicom_patients_and_placeholders(tmp_path, ids, studies, expected):
    for n, (patient, study) in enumerate(zip(ids, studies, strict=True)):
        files.write_dicom(tmp_path / f"c{n // 2}/{n}", head(n), PatientID=patient, study=study)
    dataset = load_dataset(tmp_path)
    assert expected == (None if dataset.patients is None else dataset.patients.tolist())
    assert ("placeholder" in str(dataset.notes)) == (expected is None or -1 in expected)
    assert "S-a" not in repr(dataset)


@pytest.mark.parametrize("name", ["v.nii.gz", "series"])
def test_volumes_train_on_marked_or_named_slices_only(tmp_path, name):
    slices = [head(seed) for seed in range(12)]
    if name == "series":
        for n, pixels in enumerate(slices):
            files.write_dicom(tmp_path / "a" / name / str(n), pixels, z=10 * n)
    else:
        files.write_nifti(tmp_path / "a" / name, slices)
    files.write_png(tmp_path / "b/1.png")
    for source in tmp_path, manifest(tmp_path, "path,label", f"a/{name},x"):
        with pytest.raises(UserError, match=r"show no tumour.*`mask`"):
            load_dataset(source)
    masks = [np.uint8(n in (2, 3)) * (head() == 255) for n in range(12)]
    files.write_nifti(tmp_path / "mask.nii", masks, "IPL")
    lines = [f"a/{name},x,mask.nii,", f"a/{name},y,,7.0", f"a/{name},y,,9-10"]
    dataset = load_dataset(manifest(tmp_path, "path,label,mask,slice", *lines))
    for image, n in zip(read_slices(dataset.rows), (2, 3, 7, 9, 10), strict=True):
        np.testing.assert_array_equal(image.pixels, slices[n])
    np.testing.assert_array_equal(read_mask(dataset.masks[1]), masks[3])
    assert dataset.patients.tolist() == [0] * 5
    with pytest.raises(UserError, match=r"line 2: .* 0 to 11, not 12"):
        load_dataset(manifest(tmp_path, "path,label,slice", f"a/{name},x,12"))


def test_figshare_as_downloaded(tmp_path):
    archive = files.write_figshare(tmp_path)
    for source in archive, tmp_path / "download":
        dataset = load_dataset(source)
        assert dataset.classes == ["glioma", "meningioma", "pituitary"]
        assert [Path(row.path).stem for row in dataset.rows] == ["3", "2", "1", "4"]
        assert (dataset.folds.tolist(), dataset.patients.tolist()) == ([1, 5, 5, 2], [0, 1, 1, 2])
        np.testing.assert_array_equal(next(read_slices(dataset.rows)).pixels, head(3))
        np.testing.assert_array_equal(read_mask(dataset.masks[0]), head(3) == 255)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["file,label", "no/0.png,a"], "no column named 'path'.*file, label"),
        (["path,label", "no/0.png,a", "", "no/1.png,"], "line 4: the label is empty"),
        (["path,label,split", "no/0.png,a,tset"], "line 2: the split is 'tset'"),
        (["path,label,split", "no/0.png,a,test", "no/1.png,a"], "line 3: the split is empty"),
        (["path,label,fold", "no/0.png,a,1.5"], "line 2: the fold is '1.5'"),
        (["path,label", "no/0.png,a", "no/../no/0.png,b"], "line 3: .* otherwise on line 2"),
        (["path,label", "no/7.png,a", "no/8.png,a"], r"(?s)7\.png: No such file.*8\.png"),
    ],
)
def test_faulty_manifests(tmp_path, lines, message):
    with pytest.raises(UserError, match=message):
        load_dataset(manifest(files.write_classes(tmp_path), *lines))


def test_patients_and_groups_both_join_rows(tmp_path):
    lines = ["no/0.png,a,1,", "no/1.png,a,1,g", "yes/0.png,b,2,g", "yes/1.png,b,N/A,"]
    path = manifest(files.write_classes(tmp_path), "path,label,Patient ID,group", *lines)
    assert load_dataset(path).patients.tolist() == [0, 0, 0, -1]


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    for number in range(6):
        files.write_png(folder / "côté a" / f"{number}; é,x.png", number)
    return folder


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    records=st.lists(
        st.tuples(
            st.sampled_from(["NA", "None", "0", "00", "méningiome", 'a, "b"; c', "=1+1", "x\ny"]),
            st.sampled_from(["007", "7", "7.0", "1e3", "1000", "Zoë", ""]),
        ),
        min_size=1,
        max_size=6,
    ),
    order=st.permutations(range(3)),
    delimiter=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    style=st.sampled_from([str, str.upper, lambda name: f" {name.title()} "]),
    title=st.sampled_from([[], [["Scans, 2020; by label"]], [["path", "", ""], []]]),
    gap=st.sampled_from([[], [[]], [["", "", ""]]]),
    slash=st.sampled_from("/\\"),
)
def test_any_saved_form_of_a_manifest_keeps_every_row_label_and_patient(
    pictures, records, order, delimiter, newline, encoding, quoting, style, title, gap, slash
):
    names = [f"{number}; é,x.png" for number in range(len(records))]
    with tempfile.NamedTemporaryFile(
        "w", encoding=encoding, newline="", suffix=".csv", dir=pictures
    ) as stream:
        writer = csv.writer(stream, delimiter=delimiter, lineterminator=newline, quoting=quoting)
        writer.writerows([*title, [style(("path", "label", "patient")[n]) for n in order]])
        for name, record in zip(names, records, strict=True):
            writer.writerows([[(f"côté a{slash}{name}", *record)[n] for n in order], *gap])
        stream.flush()
        dataset = load_dataset(stream.name)
    assert sorted(row.path for row in dataset.rows) == [str(pictures / "côté a" / n) for n in names]
    labels, ids = zip(
        *(records[names.index(Path(row.path).name)] for row in dataset.rows), strict=True
    )
    assert tuple(dataset.classes[label] for label in dataset.labels) == labels
    patients = [-1] * len(ids) if dataset.patients is None else dataset.patients.tolist()
    assert [patient == -1 for patient in patients] == [not text for text in ids]
    assert len(set(zip(ids, patients, strict=True))) == len(set(ids)) == len(set(patients))


def test_real_collections(real_data):
    folder = load_dataset(real_data / "nickparvar")
    assert folder.rows == load_dataset(real_data / "nickparvar_patients.csv").rows
    assert (len(folder.rows), np.sum(folder.splits == "test")) == (7023, 1311)
    assert len(set(load_dataset(real_data / "figshare" / "official.csv").patients)) == 233
    navoneel = decode(load_dataset(real_data / "navoneel").rows, [], None)
    assert (len(navoneel.blank), navoneel.blank.any(), navoneel.problems) == (253, False, {})
