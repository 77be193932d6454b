"""What a run folder holds, and that its figures are honest."""

import json
import queue
import shutil
from collections import defaultdict

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import accuracy_score, f1_score

import bt_jax
from bt_jax.classifiers.ann import Ann
from bt_jax.core.tables import write_csv
from bt_jax.data.phantoms import CLASSES
from bt_jax.data.sources import load_dataset
from bt_jax.main import main
from bt_jax.selection import IGWOSelector, read_features
from experiments.heat_maps import score_maps
from tests.commands import read_csv
from tests.pipeline.settings import CNN, TEXTURE, metrics_of, probabilities, train


def test_metrics_are_those_of_the_predictions_for_the_test_rows(any_run):
    rows, metrics = read_csv(any_run / "predictions.csv"), metrics_of(any_run)
    split = read_csv(any_run / "split.csv")
    assert [row["path"] for row in rows] == [row["path"] for row in split if row["split"] == "test"]
    assert list(rows[0])[:7] == ["path", "label", "predicted", *(f"p_{c}" for c in CLASSES)]
    truth, predicted = ([row[column] for row in rows] for column in ("label", "predicted"))
    assert predicted == [CLASSES[i] for i in probabilities(rows).argmax(1)]
    assert metrics["accuracy"] == pytest.approx(accuracy_score(truth, predicted))
    assert metrics["macro_f1"] == pytest.approx(f1_score(truth, predicted, average="macro"))
    assert metrics["accuracy"] > metrics["majority_accuracy"]


def test_no_patient_lies_on_two_sides(cnn_run, manifest):
    patient = {str(manifest.parent / row["path"]): row["patient"] for row in read_csv(manifest)}
    sides = defaultdict(set)
    for row in read_csv(cnn_run / "split.csv"):
        sides[patient.pop(row["path"])].add(row["split"])
    assert not patient
    assert set(map(frozenset, sides.values())) == {
        frozenset([side]) for side in ("train", "validation", "test")
    }


@pytest.mark.parametrize(("run", "width"), [("cnn_run", 128), ("texture_run", 168)])
def test_exported_features_are_a_table_for_the_optimisers(run, width, request):
    folder = request.getfixturevalue(run) / "features"
    assert len(json.loads((folder / "names.json").read_text())) == width
    assert read_features(folder).features.shape == (320, width)


def test_the_model_names_no_file_and_works_alone(any_run, manifest, tmp_path):
    alone = shutil.copytree(any_run / "model", tmp_path / "handed on")
    for file in filter(lambda path: path.is_file(), alone.rglob("*")):
        assert not any(text in file.read_bytes() for text in (b"pytest-", b"synthetic_0")), file
    rows = read_csv(any_run / "predictions.csv")
    actual = bt_jax.load(alone).predict_proba([row["path"] for row in rows])
    np.testing.assert_allclose(actual, probabilities(rows), atol=1e-7)


@pytest.mark.parametrize("config", [CNN, TEXTURE], ids=["cnn", "texture"])
def test_nothing_that_is_learned_depends_on_the_test_rows(config, manifest, tmp_path):
    rows, answers = read_csv(manifest)[:96], []
    probe = np.random.default_rng(0).integers(256, size=(6, 48, 48), dtype=np.uint8)
    for version, test_rows in enumerate([rows[64:80], rows[80:]]):
        lines = [
            (manifest.parent / row["path"], row["label"], row["patient"], side)
            for side, chosen in (("train", rows[:64]), ("test", test_rows))
            for row in chosen
        ]
        write_csv(tmp_path / "data.csv", ("path", "label", "patient", "split"), lines)
        run = train(config, tmp_path / "data.csv", tmp_path / str(version))
        answers.append(bt_jax.load(run).predict_proba(probe))
    np.testing.assert_array_equal(*answers)


def test_on_noise_folds_test_each_image_once_and_stay_at_chance(tmp_path):
    rng = np.random.default_rng(0)
    for i in range(240):
        (folder := tmp_path / "noise" / "ab"[i % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(48, 48), dtype=np.uint8)).save(folder / f"{i}.png")
    flags = ["--config.data.split=folds", "--config.data.n_repeats=2", "--config.data.n_folds=3"]
    run = train(TEXTURE, tmp_path / "noise", tmp_path / "run", *flags)
    split, vote = read_csv(run / "split.csv"), metrics_of(run)["voters"]["vote"]
    assert [row["path"] for row in read_csv(run / "predictions.csv")] == [r["path"] for r in split]
    assert np.bincount([int(row["fold"]) for row in split]).tolist() == [80] * 3
    assert vote["rounds"][0] == metrics_of(run)["accuracy"]
    assert metrics_of(run)["rounds"]["mean_accuracy"] == np.mean(vote["rounds"])
    assert vote["rounds"] == pytest.approx([0.5, 0.5], abs=0.1)


def test_folders_of_patients_stay_whole(manifest, tmp_path):
    for i, row in enumerate(read_csv(manifest)[:160]):
        (folder := tmp_path / row["label"] / f"case {i // 32}").mkdir(parents=True, exist_ok=True)
        shutil.copy(manifest.parent / row["path"], folder)
    data = load_dataset(tmp_path)
    folders = [row.path.split("/")[-2] for row in data.rows]
    assert len(set(zip(folders, data.patients, strict=True))) == len(set(data.patients)) == 5


def test_a_published_split_scores_leaked_images_apart(manifest, tmp_path):
    data = tmp_path / "data"
    for i, row in enumerate(read_csv(manifest)[::4]):
        image = Image.open(manifest.parent / row["path"])
        copies = {"Training" if i < 60 else "Testing": image}
        if i < 8:
            copies["Testing"] = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT).resize((100, 100))
        for side, copy in copies.items():
            (data / side / row["label"]).mkdir(parents=True, exist_ok=True)
            copy.save(data / side / row["label"] / f"{i}.jpg")
    published = train(TEXTURE, data, tmp_path / "published", "--config.data.split=published")
    subsets = metrics_of(published)["subsets"]
    assert [subsets[f"{x}_copy_in_training"]["n_images"] for x in ("with", "without")] == [8, 20]
    split = read_csv(train(TEXTURE, data, tmp_path / "grouped") / "split.csv")
    dropped = {row["path"].rpartition("/")[2] for row in split if row["split"] == "dropped"}
    assert dropped >= {f"{i}.jpg" for i in range(8)}


@pytest.mark.parametrize(
    "flags",
    [
        ["--config.cnn.tap=conv"],
        ["--config.classifier.members=softmax"],
        [
            *("--config.extractors=texture,cnn", "--config.texture.size=48"),
            *("--config.selection.name=igwo", "--config.selection.fitness=nb"),
            *("--config.selection.per_family", "--config.selection.n_iter=3"),
            "--config.classifier.members=svm:cnn,decision_tree:glcm+lbp,softmax",
        ],
    ],
    ids=["conv tap", "softmax", "everything"],
)
def test_other_parts_reuse_the_trained_network(flags, cnn_run, manifest, tmp_path):
    metrics = metrics_of(train(CNN, manifest, tmp_path, *flags))
    assert metrics["timings"]["CNN training"]["device"] == "reused from the cache"
    assert metrics["voters"]["softmax"] == metrics_of(cnn_run)["voters"]["softmax"]
    rows = read_csv(tmp_path / "predictions.csv")[:3]
    explained = bt_jax.load(tmp_path).explain([row["path"] for row in rows])
    np.testing.assert_allclose([e.probabilities for e in explained], probabilities(rows), atol=1e-7)
    assert any(one.heat.max() > 0.5 for one in explained)


@pytest.mark.parametrize("variant", ["paper", "paper_section3"])
def test_paper_bs_variants_run(variant, manifest, tmp_path):
    config = [f"--config=configs/texture_igwo.py:{variant}", *TEXTURE[1:3]]
    metrics = metrics_of(train(config, manifest, tmp_path))
    accuracies = np.array([one["grid"][0]["accuracy"] for one in metrics["members"].values()])
    weights = [one["weight"] for one in metrics["members"].values()]
    assert weights == pytest.approx(accuracies / accuracies.sum())
    assert len(metrics["selection"]["history"]) == (1 if variant == "paper" else 4)
    assert {one["voter"] for one in metrics["top_features"]} == {"vote", *metrics["members"]}


def test_without_data_it_draws_phantoms_and_says_so_everywhere(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main([*TEXTURE, "--config.data.n_phantoms=96"]) == 0
    (run,) = (tmp_path / "runs").iterdir()
    *_, report, command = capsys.readouterr().out.splitlines()
    assert report == f"Report: {run / 'report.html'}"
    assert "--config.data.path=" in command
    for name in ("config.json", "metrics.json", "model/model.json"):
        assert json.loads((run / name).read_text())["synthetic"]
    for name in ("report.html", "split.csv", "predictions.csv", "model/card.txt"):
        assert "synthetic" in (run / name).read_text()


def test_real_slices_beat_the_majority_class(real_data, tmp_path):
    flags = ["--config.data.split=folds"]
    metrics = metrics_of(train(["--config=texture_igwo"], real_data / "navoneel", tmp_path, *flags))
    assert metrics["n_images"] == 253
    assert metrics["intervals"]["accuracy"][0] > metrics["majority_accuracy"]


def test_the_default_map_finds_a_planted_spot_that_alone_tells_the_class(tmp_path):
    rng, lines = np.random.default_rng(0), []
    for i in range(240):
        image, mask = rng.integers(90, size=(48, 48), dtype=np.uint8), np.zeros((48, 48), bool)
        image[0, 0], (y, x) = 255, rng.integers(11, 35, 2)
        if i % 2:
            image[y - 4 : y + 4, x - 4 : x + 4] = 255
            mask[y - 7 : y + 7, x - 7 : x + 7] = True  # Cells lie 8 pixels apart.
        Image.fromarray(image).save(tmp_path / f"{i}.png")
        Image.fromarray(mask).save(tmp_path / f"m{i}.png")
        lines.append((f"{i}.png", ["none", "spot"][i % 2], i, f"m{i}.png"))
    write_csv(tmp_path / "data.csv", ("path", "label", "patient", "mask"), lines)
    # Many features part these classes perfectly, and every tree would read the first of them.
    varied = "--config.grids.xgboost.colsample_bytree=0.05"
    run = train(CNN, tmp_path / "data.csv", tmp_path / "run", varied)
    scores = score_maps(run, deletion_images=4)
    for masks in (scores["hirescam"]["masks"], metrics_of(run)["explanations"]["masks"]):
        assert masks["pointing"] > 0.7
        assert masks["chance"] == pytest.approx(14**2 / 48**2)
    assert metrics_of(run)["explanations"]["deletion"]["gain"] > 0.05


def test_the_default_map_changes_with_random_weights(cnn_run):
    # On phantoms, because a lone bright spot lights up a random network too.
    # The bound is the documented one: this small network gives 0.2 to 0.4, as its training rounds.
    assert abs(metrics_of(cnn_run)["explanations"]["random_weights"]["correlation"]) < 0.5
    assert metrics_of(cnn_run)["explanations"]["random_weights"]["map_changes"]


def test_the_selector_sees_a_sample_of_many_rows_with_every_class(manifest, tmp_path, monkeypatch):
    seen, fit = [], IGWOSelector.fit
    monkeypatch.setattr(IGWOSelector, "fit", lambda *args: seen.append(args[2]) or fit(*args))
    flags = ["--config.selection.most_rows=100", "--config.selection.fitness=nb"]
    train(TEXTURE, manifest, tmp_path, *flags, "--config.classifier.members=naive_bayes")
    (labels,) = seen
    assert 100 <= len(labels) <= 104 and np.bincount(labels).min() >= 20


def test_the_ann_rehearses_with_its_grid_while_the_search_compiles(manifest, tmp_path, monkeypatch):
    rehearsed, rehearse = queue.Queue(), Ann.rehearse
    monkeypatch.setattr(
        Ann, "rehearse", lambda ann, n: rehearse(ann, n) or rehearsed.put((ann.batch_size, n))
    )
    # No other test has compiled a search of 7 wolves.
    flags = "classifier.members=ann", "grids.ann.batch_size=16", "selection.n_wolves=7"
    train(TEXTURE, manifest, tmp_path / "run", *(f"--config.{flag}" for flag in flags))
    assert rehearsed.get(timeout=60) == (16, len(CLASSES))
