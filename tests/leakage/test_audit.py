import numpy as np
import pytest
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier

from bt_jax.commands.audit import run
from bt_jax.core.errors import UserError
from bt_jax.data.audit import probes
from bt_jax.data.readers import read_mask
from bt_jax.data.sources import load_dataset
from tests.commands import read_csv

HOSTILE = "=<b>no&"


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.ascontiguousarray(pixels)).save(path)


def reshaped(pixels, way):
    turned = np.rot90(pixels[:, ::-1] if way % 8 > 3 else pixels, way)
    return np.asarray(Image.fromarray(np.ascontiguousarray(turned)).resize((120, 90)))


@pytest.fixture(scope="module")
def data(tmp_path_factory, scan):
    """A manifest of ten patients with masks, and class folders that copy sixteen of its slices."""
    root = tmp_path_factory.mktemp("data")
    lines = ["path,label,patient,mask"]
    for n in range(20):
        image, mask, label = (
            scan(n)[0],
            np.zeros((160, 160), np.uint8),
            ("yes", HOSTILE)[n // 2 % 2],
        )
        mask[40:60, 90 : 100 + n] = 255
        save(root / f"clinic/{n}.png", image)
        save(root / f"clinic/{n}_mask.png", mask)
        save(root / f"expected/{n}.png", reshaped(mask, n))
        lines.append(f"{n}.png,{label},SECRET{n // 2},{n}_mask.png")
        if n < 16:
            side = "Testing" if n in (1, 14, 15) else "Training"
            save(root / f"web/{side}/{label}/{n}.jpg", reshaped(image, n))
    (root / "clinic/scans.csv").write_text("\n".join(lines))
    save(root / f"web/Testing/{HOSTILE}/4.jpg", reshaped(scan(4)[0], 4))
    save(root / "web/Training/yes/99.jpg", scan(99)[0])
    return root


@pytest.fixture(scope="module")
def output(data):
    run([str(data / "web"), str(data / "clinic/scans.csv")], data / "out")
    return data / "out"


def number(row):
    return int(row["path"].rpartition("/")[2].partition(".")[0])


def test_groups_join_copies_and_patients_across_collections(output):
    rows = read_csv(output / "groups.csv")
    assert list(rows[0]) == ["path", "label", "picture", "group"]
    assert len(rows) == 38
    for a in rows:
        for b in rows:
            assert (a["picture"] == b["picture"]) == (number(a) == number(b))
            assert (a["group"] == b["group"]) == (number(a) // 2 == number(b) // 2)
    assert {row["label"] for row in rows} == {"yes", f"'{HOSTILE}"}


def test_the_report_gives_what_was_planted(output):
    page = (output / "report.html").read_text(encoding="utf-8")
    for sentence in (
        "Of the 4 images in the given test set, 1 (25%) have a copy in training.",
        "Counting slices of the same patient, 2 have a relative there.",
        "The 18 images show 17 distinct pictures.",
        "Pictures whose copies carry different labels: 1.",
        "Images with a copy in scans.csv: 17,",
        "Images with a copy in web: 16,",
        "Copies on two sides of the given split",
        "Copies with different labels",
        "=&lt;b&gt;no&amp;",
    ):
        assert sentence in page
    assert HOSTILE not in page


def test_no_patient_id_reaches_the_output(output):
    files = [file for file in output.rglob("*") if file.is_file()]
    assert len(files) == 3 + 17
    assert not [file for file in files if b"secret" in file.read_bytes().lower()]


def test_the_inherited_manifest_loads_with_patients_and_turned_masks(data, output):
    dataset = load_dataset(str(output / "inherited.csv"))
    assert dataset.rows == load_dataset(str(data / "web")).rows
    assert sorted(dataset.classes) == [HOSTILE, "yes"]
    numbers = np.array([number({"path": row.path}) for row in dataset.rows])
    same_patient = dataset.patients[:, None] == dataset.patients
    np.testing.assert_array_equal(same_patient, numbers[:, None] // 2 == numbers // 2)
    for n, patient, mask in zip(numbers, dataset.patients, dataset.masks, strict=True):
        assert (patient < 0) == (mask is None) == (n == 99)
        if mask:
            actual, expected = read_mask(mask), np.asarray(Image.open(data / f"expected/{n}.png"))
            assert (actual & (expected > 127)).sum() > 0.9 * (actual | (expected > 127)).sum()


def test_unreadable_files_stop_the_audit_or_are_named(tmp_path, scan, capsys):
    for n in range(4):
        save(tmp_path / f"data/only/{n}.jpg", scan(n)[0])
    broken = tmp_path / "data/only/1.jpg"
    broken.write_bytes(broken.read_bytes()[:1500])
    with pytest.raises(UserError, match=r"1\.jpg"):
        run([str(tmp_path / "data")], tmp_path / "out")
    run([str(tmp_path / "data")], tmp_path / "out", skip_unreadable=True)
    assert [number(row) for row in read_csv(tmp_path / "out/groups.csv")] == [0, 2, 3]
    printed = capsys.readouterr().out
    assert str(broken) in printed
    assert "one class" in printed


def test_output_never_lands_on_data_or_a_run(data, output, tmp_path):
    (tmp_path / "report.html").write_text("Mine")
    for source, target in (
        (data / "web", data / "web/audit"),
        (output / "inherited.csv", output),
        (data / "web", tmp_path),
        (data / "web", tmp_path / "report.html"),
    ):
        with pytest.raises(UserError, match="--output"):
            run([str(source)], target)


def test_nearest_neighbour_matches_scikit_learn(monkeypatch):
    monkeypatch.setattr(probes, "_BATCH", 32)
    rng = np.random.default_rng(0)
    images, labels = rng.integers(0, 256, (200, 64, 64), np.uint8), rng.integers(0, 3, 200)
    pixels = images.reshape(200, -1).astype(float)
    oracle = KNeighborsClassifier(1).fit(pixels[80:], labels[80:]).score(pixels[:80], labels[:80])
    assert probes.nearest_neighbour(images, labels, [np.arange(80)]) == pytest.approx(oracle)


@pytest.mark.parametrize("planted", [None, "size", "border"])
def test_only_a_planted_shortcut_is_found(planted):
    rng = np.random.default_rng(0)
    labels = (rng.random(200) < 0.2).astype(int)
    images, shapes = rng.integers(0, 99, (200, 64, 64), np.uint8), rng.integers(200, 300, (200, 2))
    images[labels == 1, 20:40, 20:40] = 255
    if planted == "size":
        shapes[labels == 1] = 512
    if planted == "border":
        images[labels == 1, :, 0] = 255
    rows = np.arange(200)
    found = probes.find_shortcuts(images, shapes, labels, rows, np.split(rows, 5))
    assert [each.clue for each in found if each.is_telling] == ([planted] if planted else [])
