import shutil

import numpy as np
import pytest
from PIL import Image

import bt_jax
from bt_jax.core.errors import UserError
from bt_jax.core.store import cache_folder
from bt_jax.data.phantoms import write_phantoms
from bt_jax.main import main
from bt_jax.nets.weights import weights_folder
from bt_jax.pipeline.extractors.lesion_classes import find_healthy
from bt_jax.pipeline.extractors.lesion_material import Material
from bt_jax.pipeline.study import open_study
from tests.commands import read_csv
from tests.pipeline.settings import metrics_of, probabilities, train

BEST = [
    "--config=configs/best.py",
    "--config.lesion.layers=1,2",
    "--config.lesion.size=96",
    "--config.lesion.picture_size=84",
    "--config.lesion.altered=400",
    "--config.train.epochs=5",
    "--config.trust.deletion_images=2",
]


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    try:
        weights_folder("facebook/dinov2-small")
    except UserError as error:
        pytest.skip(str(error))
    return write_phantoms(tmp_path_factory.mktemp("data"), 320, size=96)


@pytest.fixture(scope="module")
def run(manifest, tmp_path_factory):
    return train(BEST, manifest, tmp_path_factory.mktemp("best"))


def share_of_peaks_in_masks(run):
    hits = []
    for row in read_csv(run / "predictions.csv"):
        if row["label"] != "notumor" and row["peak_x"]:
            name = row["path"].replace(f"images/{row['label']}", "masks")
            hits.append(np.asarray(Image.open(name))[int(row["peak_y"]), int(row["peak_x"])])
    return np.mean(hits)


def test_it_finds_and_names_lesions_in_new_patients(run):
    assert metrics_of(run)["accuracy"] > 0.65
    assert share_of_peaks_in_masks(run) > 0.7


def test_a_saved_model_answers_alike_with_no_masks_weights_or_cache(run, tmp_path, monkeypatch):
    monkeypatch.setattr("bt_jax.pipeline.extractors.lesion.weights_folder", None)
    monkeypatch.setenv("BT_JAX_CACHE", str(tmp_path / "cache"))
    rows = read_csv(run / "predictions.csv")[:5]
    model = bt_jax.load(shutil.copytree(run / "model", tmp_path / "model"))
    answers = model.predict_proba([np.asarray(Image.open(row["path"])) for row in rows])
    np.testing.assert_allclose(answers, probabilities(rows), atol=1e-4)
    assert not (tmp_path / "cache" / "tokens").exists()
    assert any("'notumor' was taken as healthy" in note for note in model.notes)


def test_the_map_follows_the_lesion_when_the_slice_is_padded(run):
    rows = [row for row in read_csv(run / "predictions.csv") if row["label"] == "meningioma"][:6]
    images = [np.asarray(Image.open(row["path"])) for row in rows]
    moved = bt_jax.load(run).explain([np.pad(image, ((0, 10), (30, 0))) for image in images])
    shifts = [
        np.subtract(one.peak, (int(row["peak_x"]), int(row["peak_y"])))
        for one, row in zip(moved, rows, strict=True)
        if one.peak
    ]
    np.testing.assert_allclose(np.median(shifts, axis=0), (30, 0), atol=3)


def test_without_masks_it_still_learns_where_to_look(manifest, tmp_path):
    bare = manifest.with_name("bare.csv")
    bare.write_text(
        "\n".join(line.rpartition(",")[0] for line in manifest.read_text().splitlines())
    )
    run = train(BEST, bare, tmp_path)
    assert metrics_of(run)["accuracy"] > 0.5
    assert share_of_peaks_in_masks(run) > 0.35  # A random point hits about 0.03.


def test_purged_tokens_are_made_again(run, manifest, tmp_path):
    for folder in (cache_folder() / "tokens").glob("*/0*"):
        shutil.rmtree(folder)
    again = train(BEST, manifest, tmp_path, "--config.train.epochs=1")
    assert metrics_of(again)["n_images"] == metrics_of(run)["n_images"]


def test_a_class_with_outlined_lesions_is_never_guessed_healthy(manifest):
    renamed = manifest.with_name("renamed.csv")
    renamed.write_text(manifest.read_text().replace(",glioma,", ",normal IDH,"))
    study = open_study(str(renamed), [])
    assert study.dataset.classes[find_healthy(study, "")] == "notumor"
    assert find_healthy(study, "-") is None


def test_damaged_weights_and_parts_that_nothing_reads_are_refused(manifest, tmp_path, capsys):
    shutil.copy(weights_folder("facebook/dinov2-small") / "config.json", tmp_path)
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    for flag, message in [
        (f"--config.lesion.weights={tmp_path}", "are damaged"),
        ("--config.extractors=lesion,texture", "texture would change nothing"),
        ("--config.selection.name=igwo", "igwo would change nothing"),
    ]:
        assert main([*BEST, flag]) == 1
        assert message in capsys.readouterr().err


def test_a_lesion_from_a_held_out_row_is_never_trained_on():
    row, donor = np.array([0, 0, 1, 2]), np.array([0, 2, 0, 2])
    assert Material(row, row, row, donor, row).of_rows(np.array([0, 1])).tolist() == [0, 2]


@pytest.mark.parametrize(
    "flag, message",
    [
        ("picture_size=100", "multiple of 14"),
        ("layers=8,6", "in order"),
        ("layers=6,13", "has 12"),
        ("healthy=well", "no class 'well'"),
        ("weights=.", "has no config.json"),
    ],
)
def test_a_bad_setting_is_named(manifest, tmp_path, capsys, flag, message):
    flags = [f"--config.data.path={manifest}", f"--workdir={tmp_path}", f"--config.lesion.{flag}"]
    assert main([*BEST, *flags]) == 1
    assert message in capsys.readouterr().err
