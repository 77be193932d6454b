"""`predict`, `explain`, `evaluate` and `bt_jax.load`."""

import csv
import shutil
import subprocess
import sys

import nibabel
import numpy as np
import pytest
from PIL import Image

import bt_jax
from bt_jax.core.errors import UserError
from bt_jax.core.tables import write_csv
from bt_jax.main import main
from tests.commands import read_csv, run_in_new_process
from tests.pipeline.settings import metrics_of, probabilities


def test_a_new_process_quietly_gives_the_runs_own_predictions(any_run, tmp_path):
    expected = read_csv(any_run / "predictions.csv")[:5]
    expected[0]["path"] = str(shutil.copy(expected[0]["path"], tmp_path / "脳.png"))
    flags = ["predict", f"--workdir={any_run}", *(row["path"] for row in expected)]
    result = run_in_new_process(*flags, PYTHONIOENCODING="ascii")
    assert (result.returncode, result.stderr) == (0, "")
    for row in expected:
        del row["label"]
    assert list(csv.DictReader(result.stdout.splitlines())) == expected


def test_a_command_leaves_pandas_unloaded_but_usable(texture_run, tmp_path):
    script = (
        "import sys; from bt_jax.main import main; assert main(sys.argv[1:]) == 0;"
        "print('pandas' in sys.modules); import pandas; print(pandas.Series([1, 2]).sum())"
    )
    image = read_csv(texture_run / "predictions.csv")[0]["path"]
    flags = "predict", image, f"--workdir={texture_run}", f"--output={tmp_path / 'p.csv'}"
    printed = subprocess.check_output([sys.executable, "-c", script, *flags], text=True)
    assert printed.split()[-2:] == ["False", "3"]


def test_one_slice_gets_one_answer_in_every_form(any_run, tmp_path):
    rows, model = read_csv(any_run / "predictions.csv"), bt_jax.load(any_run)
    path = rows[7]["path"]
    pixels = np.asarray(Image.open(path))
    Image.fromarray(pixels.astype(np.uint16) * 16).save(tmp_path / "deep.TIF")
    Image.fromarray(pixels).convert("RGBA").save(tmp_path / "wrong.jpg", "PNG")
    forms = [path, pixels, pixels / 255, np.dstack([pixels] * 3), *tmp_path.iterdir()]
    for form in forms:
        np.testing.assert_allclose(model.predict_proba(form), probabilities(rows[7:8]), atol=1e-7)
    assert model.predict_proba(np.stack([pixels] * 5)).shape == (5, 4)
    assert model.predict_proba([]).shape == (0, 4)
    with pytest.raises(UserError, match=r"missing\.png"):
        model.predict_proba([path, tmp_path / "missing.png"])


@pytest.mark.parametrize(
    ("command", "output", "table"),
    [("predict", "o.csv", "o.csv"), ("explain", "o", "o/explanations.csv")],
)
def test_readable_files_are_done_and_the_rest_named(
    command, output, table, cnn_run, manifest, tmp_path, capsys
):
    good = next(manifest.parent.glob("images/*/*.png"))
    (folder := tmp_path / "scans").mkdir()
    shutil.copy(good, folder / "good.png")
    (folder / "cut.png").write_bytes(good.read_bytes()[:900])
    (folder / "empty.jpg").touch()
    assert (
        main([command, f"--workdir={cnn_run}", str(folder), f"--output={tmp_path / output}"]) == 1
    )
    assert [row["path"] for row in read_csv(tmp_path / table)] == [str(folder / "good.png")]
    error = capsys.readouterr().err
    assert "cut.png" in error and "empty.jpg" in error


def test_a_volume_gets_a_row_for_each_slice_and_blanks_no_diagnosis(cnn_run, tmp_path):
    rows = read_csv(cnn_run / "predictions.csv")[:3]
    slices = [np.asarray(Image.open(row["path"])) for row in rows] + [np.zeros((80, 80), np.uint8)]
    volume = np.stack(slices, axis=2)[::-1, ::-1].transpose(1, 0, 2)  # Radiological to RAS.
    nibabel.Nifti1Image(np.int16(volume) * 4, np.eye(4)).to_filename(tmp_path / "head.nii.gz")
    flags = [f"--workdir={cnn_run}", f"--output={tmp_path}/out.csv"]
    assert main(["predict", f"{tmp_path}/head.nii.gz", *flags]) == 0
    *seen, blank = read_csv(tmp_path / "out.csv")
    np.testing.assert_allclose(probabilities(seen), probabilities(rows), atol=1e-7)
    assert (blank["slice"], blank["predicted"], blank["flag"].split()[0]) == ("3", "", "blank")
    assert blank["peak_x"] == bt_jax.load(cnn_run).explain(slices[3])[0].predicted == ""
    (study,) = read_csv(tmp_path / "out_studies.csv")
    assert (study["slices"], study["blank"]) == ("4", "1")


def test_maps_are_in_the_images_own_pixels_and_no_name_is_lost(cnn_run, manifest, tmp_path):
    sources = sorted(manifest.parent.glob("images/glioma/*"))[::4][:3]
    for i, source in enumerate(sources):
        (tmp_path / "in" / str(i)).mkdir(parents=True)
        Image.open(source).resize((150, 90 + i)).save(tmp_path / "in" / str(i) / "same.png")
    maps = {}
    for method in ("hirescam", "classic"):
        out = tmp_path / method
        flags = [f"--workdir={cnn_run}", f"--output={out}", f"--method={method}"]
        assert main(["explain", str(tmp_path / "in"), *flags]) == 0
        for i, row in enumerate(read_csv(out / "explanations.csv")):
            heat = maps[method, i] = np.load(out / f"{row['files']}_map.npy")
            assert heat.shape == Image.open(out / f"{row['files']}_overlay.png").size[::-1]
            assert heat.shape == (90 + i, 150)
            if "empty_map" in row["flag"]:
                assert (heat.max(), row["peak_x"]) == (0, "")
            else:
                assert heat[int(row["peak_y"]), int(row["peak_x"])] == heat.max() > 0.5
    assert len(maps) == 6
    assert not np.allclose(maps["hirescam", 0], maps["classic", 0], atol=0.05)


def test_lime_of_the_vote_is_the_weighted_sum_of_its_members(texture_run, tmp_path):
    path, metrics = read_csv(texture_run / "predictions.csv")[0]["path"], metrics_of(texture_run)
    assert main(["explain", f"--workdir={texture_run}", path, f"--output={tmp_path}"]) == 0
    (table,) = tmp_path.glob("*_features.csv")
    weights = {}
    for row in read_csv(table):
        weights.setdefault((row["model"], row["method"]), {})[row["feature"]] = float(row["weight"])
    assert list(weights["xgboost", "SHAP"]) == metrics["selection"]["features"]
    for feature, weight in weights["vote", "LIME"].items():
        parts = [m["weight"] * weights[n, "LIME"][feature] for n, m in metrics["members"].items()]
        assert weight == pytest.approx(sum(parts), abs=1e-6)


def test_evaluate_maps_classes_and_knows_its_training_images(cnn_run, tmp_path, capsys):
    split, data = read_csv(cnn_run / "split.csv"), tmp_path / "other"
    for label, name in (("notumor", "No_Tumor"), ("glioma", "yes")):
        (data / name).mkdir(parents=True)
        for side in ("train", "test"):
            rows = [row for row in split if (row["label"], row["split"]) == (label, side)][::4][:3]
            for i, row in enumerate(rows):
                Image.open(row["path"]).rotate(90).save(data / name / f"{side}{i}.jpg")
    flags = ["evaluate", f"--workdir={cnn_run}", str(data), f"--output={tmp_path}/out"]
    assert main(flags) == 1
    assert "--class_map=yes=CLASS" in capsys.readouterr().err
    assert main([*flags, "--class_map=yes=glioma"]) == 0
    metrics, rows = metrics_of(tmp_path / "out"), read_csv(tmp_path / "out" / "predictions.csv")
    assert [one["support"] for one in metrics["per_class"].values()] == [6, 0, 6, 0]
    seen = [row["label"] == row["predicted"] for row in rows if "/train" in row["path"]]
    copies = metrics["subsets"]["with_copy_in_training"]
    assert (copies["accuracy"], copies["n_images"]) == (np.mean(seen), 6)


def test_evaluate_scores_several_classes_as_one(cnn_run, tmp_path, capsys):
    rows = [row for row in read_csv(cnn_run / "split.csv") if row["split"] != "validation"][::5]
    lines = [(row["path"], "no" if row["label"] == "notumor" else "yes") for row in rows]
    write_csv(tmp_path / "data.csv", ("path", "label"), lines)
    flags = ["evaluate", f"--workdir={cnn_run}", f"{tmp_path}/data.csv", f"--output={tmp_path}/o"]
    assert main([*flags, "--class_map=no=notumor,yes=glioma+notumor"]) == 1
    assert "'notumor' two meanings" in capsys.readouterr().err
    assert main([*flags, "--class_map=no=notumor,yes=Glioma+meningioma,yes=pituitary"]) == 0
    metrics, made = metrics_of(tmp_path / "o"), read_csv(tmp_path / "o" / "predictions.csv")
    tumour = "glioma+meningioma+pituitary"
    assert metrics["classes"] == [tumour, "notumor"]
    none = bt_jax.load(cnn_run).predict_proba([row["path"] for row in made])[:, 2]
    is_judged = np.array(["unfamiliar" not in row["flag"] for row in made])
    np.testing.assert_allclose(probabilities(made)[is_judged, 1], none[is_judged], atol=1e-7)
    unseen = {row["path"] for row in rows if row["split"] == "test" and row["label"] != "notumor"}
    found = [row["predicted"] == tumour for row in made if row["path"] in unseen]
    assert metrics["subsets"]["without_copy_in_training"]["per_class"][tumour] == {
        "accuracy": np.mean(found),
        "n_images": len(unseen),
    }


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("evaluate", ""),
        ("explain", "model"),
        ("predict", "predictions.csv"),
        ("predict", "model/x.csv"),
    ],
)
def test_no_command_writes_over_a_run(command, output, cnn_run, manifest, capsys):
    assert (
        main([command, f"--workdir={cnn_run}", str(manifest), f"--output={cnn_run / output}"]) == 1
    )
    assert "would overwrite a run's files" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "name", "output"),
    [
        ("predict", "a.csv", "a.csv"),
        ("predict", "a_studies.csv", "a.csv"),
        ("explain", "explanations.csv", ""),
    ],
)
def test_no_command_writes_over_its_input(command, name, output, cnn_run, tmp_path, capsys):
    mine = shutil.copy(cnn_run / "split.csv", tmp_path / name)
    assert main([command, f"--workdir={cnn_run}", str(mine), f"--output={tmp_path / output}"]) == 1
    assert "is also an input" in capsys.readouterr().err


def test_evaluate_replaces_no_file_of_the_users(cnn_run, tmp_path):
    mine = shutil.copy(cnn_run / "split.csv", tmp_path / "predictions.csv")
    assert main(["evaluate", f"--workdir={cnn_run}", str(mine), f"--output={tmp_path}"]) == 1
    assert mine.read_text() == (cnn_run / "split.csv").read_text()


def test_predicting_loads_nothing_that_only_training_needs(cnn_run, tmp_path):
    script = "import sys; from bt_jax.main import main; main(sys.argv[1:]); print(*sys.modules)"
    image = read_csv(cnn_run / "predictions.csv")[0]["path"]
    flags = "predict", image, f"--workdir={cnn_run}", f"--output={tmp_path / 'p.csv'}"
    loaded = subprocess.check_output([sys.executable, "-c", script, *flags], text=True).split()
    assert "xgboost" in loaded and not {"scipy.stats", "tensorflow"} & set(loaded)
