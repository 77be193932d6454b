"""Calibration, prediction sets, doubts and the tests of explanations, in whole runs."""

import shutil
from collections import Counter

import numpy as np
import pytest
import skimage.data
from PIL import Image
from scipy.special import softmax

import bt_jax
from bt_jax.core.tables import write_csv
from bt_jax.data.splits import Partition, reserve_groups
from bt_jax.main import main
from bt_jax.pipeline.attribution import Attributor
from bt_jax.pipeline.config import load_config
from bt_jax.pipeline.extractors import Extraction, texture
from bt_jax.pipeline.fitting import fit
from bt_jax.pipeline.study import Training, open_training_study, reserve_conformal_rows, split_study
from tests.commands import read_csv
from tests.pipeline.settings import CNN, TEXTURE, metrics_of, probabilities, train

LOOSE = "--config.trust.coverage=0.8"  # These runs have too few groups for the default.


def test_a_photograph_gets_no_diagnosis_anywhere(any_run, tmp_path, capsys):
    Image.fromarray(skimage.data.astronaut()).save(photograph := tmp_path / "photo.png")
    model, flags = bt_jax.load(any_run), [f"--workdir={any_run}", str(photograph)]
    assert main(["predict", *flags, f"--output={tmp_path}/out.csv"]) == 0
    assert "1 picture(s) are unlike the training images" in capsys.readouterr().err
    assert main(["explain", *flags, f"--output={tmp_path}/out"]) == 0
    rows = read_csv(tmp_path / "out.csv") + read_csv(tmp_path / "out" / "explanations.csv")
    for row in rows:
        assert (row["predicted"], row["flag"].split()[0]) == ("", "unfamiliar")
        assert (row["prediction_set"], row.get("peak_x", "")) == ("|".join(model.classes), "")
    (one,) = model.explain(photograph)
    assert (one.predicted, one.flags[0]) == ("", "unfamiliar")
    assert np.vstack([probabilities(rows), model.predict_proba(photograph)]).max() <= 0.325
    (drawn,) = (tmp_path / "out").glob("*.png")
    assert Image.open(drawn).getpixel((1, 1)) == (179, 54, 43)  # The warning's band.


def test_too_few_groups_give_full_sets_and_say_so(any_run):
    metrics = metrics_of(any_run)
    assert metrics["prediction_sets"]["mean_size"] == 4
    assert {row["conformal"] for row in read_csv(any_run / "split.csv")} == {"0"}
    for name in ("metrics.json", "report.html", "model/card.txt"):
        assert "needs 9 validation groups" in (any_run / name).read_text()


def test_the_pointing_game_is_that_of_the_peaks_in_the_predictions(cnn_run, manifest):
    masks = {
        str(manifest.parent / r["path"]): manifest.parent / r["mask"] for r in read_csv(manifest)
    }
    hits = []
    for row in read_csv(cnn_run / "predictions.csv"):
        if (mask := np.asarray(Image.open(masks[row["path"]]))).any():
            hits.append(bool(row["peak_x"]) and mask[int(row["peak_y"]), int(row["peak_x"])])
    scores = metrics_of(cnn_run)["explanations"]["masks"]
    assert (scores["pointing"], scores["n_images"]) == (np.mean(hits), len(hits))


def test_deleting_the_features_that_lime_names_does_more_than_chance(texture_run):
    deletion = metrics_of(texture_run)["explanations"]["deletion"]
    assert (deletion["method"], deletion["n_images"]) == ("LIME", 15)
    assert deletion["gain"] > 2 * deletion["standard_error"]


def test_the_conformal_groups_set_the_threshold_and_nothing_else(manifest, tmp_path):
    settings = dict(flag.removeprefix("--config.").split("=") for flag in [*TEXTURE[1:], LOOSE])
    config = load_config("texture_igwo", settings | {"data.path": str(manifest)})
    study = open_training_study(config)
    partition = split_study(study, config).final
    sides = reserve_conformal_rows(config, study, partition)
    _, reserved = sides
    first = fit(config, Training(study, partition, tmp_path))
    study.dataset.labels[reserved] = (study.dataset.labels[reserved] + 1) % 4
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bt_jax.pipeline.fitting.reserve_conformal_rows", lambda *_: sides)
        second = fit(config, Training(study, partition, tmp_path))
    assert first.record == second.record
    assert first.record["validation"]["n_images"] == 320 - len(partition.test) - len(reserved)
    assert first.model.trust.temperature == second.model.trust.temperature
    assert first.model.trust.threshold != second.model.trust.threshold


def test_reserved_groups_are_whole_unrelated_to_training_and_leave_every_class():
    groups, labels = np.arange(200) // 2, np.arange(200) // 198  # The last group is a class.
    partition = Partition(np.arange(0, 100, 2), np.r_[1:100:2, 100:200], np.arange(0))

    def reserve(least, most, seed=0):
        return reserve_groups(labels, groups, partition, least=least, most=most, seed=seed)

    assert reserve(9, 100).tolist() == list(range(100, 198))
    assert list(Counter(groups[reserve(9, 10)]).values()) == [2] * 10
    assert reserve(9, 10).tolist() != reserve(9, 10, seed=1).tolist()
    assert len(reserve(50, 100)) == len(reserve(9, 0)) == 0


class Pointer(texture.TextureExtractor):
    """A second network, whose map is the image itself."""

    learns = has_map = own_map = True
    notes = ("It has random weights.",)
    passes = 0
    cache = None

    def __init__(self, **settings):
        super().__init__(**settings)
        self.names, self.key = [*(f"logit_{i}" for i in range(4)), "pointer_0"], "pointer"
        self.weights = np.eye(2)

    @classmethod
    def fit(cls, config, training):
        fitted = super().fit(config, training)
        fitted.cache = "tied to the trained weights"
        return fitted

    def extract(self, pixels):
        assert self.cache is None or (self.weights == np.eye(2)).all()
        Pointer.passes += len(pixels)
        return Extraction(np.float32(pixels[:, 24, 22:27] / 50), lambda *_: pixels / 255)


def test_a_second_network_with_a_map_and_notes_of_its_own(
    cnn_run, manifest, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(texture, "TextureExtractor", Pointer)
    monkeypatch.delattr(Attributor, "slopes")
    flags = ["--config.extractors=texture,cnn", "--config.texture.size=48", LOOSE]
    run = train(CNN, manifest, tmp_path, *flags, "--config.classifier.members=softmax")
    assert Pointer.passes <= 320 + 12 + 150  # Each row once, the gallery, and the tests.
    assert Pointer.notes[0] in capsys.readouterr().err
    for name in ("metrics.json", "report.html", "model/card.txt"):
        assert Pointer.notes[0] in (run / name).read_text()
    metrics, rows, model = metrics_of(run), read_csv(run / "predictions.csv"), bt_jax.load(run)
    assert not metrics["explanations"]["random_weights"]["map_changes"]
    assert not any("softmax_map" in row["flag"] for row in rows)
    assert np.isfinite(np.load(run / "features" / "features.npy")).all()
    (one,) = model.explain(rows[0]["path"])
    np.testing.assert_allclose(one.votes, softmax((one.features[:4] + one.features[-4:]) / 2), 1e-5)
    assert metrics["voters"]["softmax"]["accuracy"] == metrics["accuracy"]

    sets = [row["prediction_set"].split("|") for row in rows]
    covered = [row["label"] in own for row, own in zip(rows, sets, strict=True)]
    assert metrics["prediction_sets"]["coverage"] == np.mean(covered)
    assert 1 <= metrics["prediction_sets"]["mean_size"] == np.mean(list(map(len, sets))) < 4
    reserved = [row for row in read_csv(run / "split.csv") if row["conformal"] == "1"]
    assert {row["split"] for row in reserved} == {"validation"}
    assert metrics["prediction_sets"]["conformal_groups"] == [len({r["group"] for r in reserved})]


def test_a_mask_of_another_size_is_named(cnn_run, tmp_path, capsys):
    row = read_csv(cnn_run / "predictions.csv")[0]
    shutil.copy(row["path"], tmp_path / "scan.png")
    Image.new("L", (9, 9), 255).save(tmp_path / "small.png")
    write_csv(tmp_path / "d.csv", ("path", "label", "mask"), [("scan.png", "glioma", "small.png")])
    flags = [f"--workdir={cnn_run}", f"{tmp_path}/d.csv", f"--output={tmp_path}/out"]
    assert main(["evaluate", *flags]) == 1
    assert "small.png: the mask is 9 × 9 pixels" in capsys.readouterr().err
