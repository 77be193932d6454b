"""Every script, on tiny phantoms. They share one output folder, as they do for a user."""

import importlib
import json
import shutil
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

from bt_jax.core.tables import write_csv
from bt_jax.data.phantoms import CLASSES, write_phantoms
from bt_jax.evaluation import metrics, paired
from bt_jax.evaluation.familiarity import Familiarity
from bt_jax.main import main as bt_jax
from bt_jax.pipeline.study import Study
from experiments import a_resplits, command, lab, papers
from experiments.papers import AS_PUBLISHED, CLEAN, PAPER
from experiments.tables import Cell, Table, claim
from tests.commands import ROOT, read_csv

SMALL = {
    "data.n_folds": 2,
    "data.n_repeats": 1,
    "cnn.size": 24,
    "train.epochs": 2,
    "train.feed": "device",
    "texture.size": 32,
    "selection.n_wolves": 4,
    "selection.n_iter": 2,
    "selection.n_folds": 2,
    "classifier.n_folds": 2,
    "grids.xgboost.n_estimators": 5,
    "grids.xgboost.learning_rate": 0.3,
    "grids.random_forest.n_estimators": 3,
    "grids.catboost.n_estimators": 2,
    "grids.ann.epochs": 2,
    "backbone.weights": "random",
    "backbone.size": 28,
}
SETTINGS = [f"--config.{key}={value}" for key, value in SMALL.items()]


def once(function):
    results = []

    def first_result(*arguments):
        if not results:
            results.append(function(*arguments))
        return results[0]

    return first_result


SHORTCUTS = [(Study, "familiar_examples"), (Familiarity, "fit")]
SHORTCUTS = [(owner, name, once(getattr(owner, name))) for owner, name in SHORTCUTS]


@pytest.fixture(autouse=True)
def in_haste(monkeypatch):
    """On data this small, the time goes into resampling, compiling and what no table shows."""
    for shortcut in SHORTCUTS:
        monkeypatch.setattr(*shortcut)
    monkeypatch.setattr(metrics, "RESAMPLES", 20)
    monkeypatch.setattr(paired, "_RESAMPLES", 20)
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """96 slices, and a test set of 24 that copies a slice of each patient."""
    folder = tmp_path_factory.mktemp("phantoms")
    slices = read_csv(write_phantoms(folder, 96, size=48))
    rows = [[one["path"], one["label"], one["patient"], "train"] for one in slices]
    for i, (path, label, patient, _) in enumerate(rows[::4]):
        shutil.copy(folder / path, folder / f"copy{i}.png")
        rows.append([f"copy{i}.png", label, patient, "test"])
    write_csv(folder / "leaky.csv", ["path", "label", "patient", "split"], rows)
    return folder / "leaky.csv"


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    return tmp_path_factory.mktemp("experiments")


def status_of(name, *flags):
    script = importlib.import_module(f"experiments.{name}")
    return command.main(script.experiment, getattr(script, "FLAGS", None), list(map(str, flags)))


@pytest.fixture
def run(data, output):
    """Runs a script, and returns its cells by table, and then by row and column."""

    def run(name, *flags):
        assert status_of(name, data, f"--output={output}", *SETTINGS, *flags) == 0
        files = list((output / name).glob("*.csv"))
        assert all(np.ptp(Image.open(file.with_suffix(".png"))) for file in files)
        return {
            file.stem: {(cell["row"], cell["column"]): cell for cell in read_csv(file)}
            for file in files
        }

    return run


def value(table, row, column):
    return float(table[row, column]["value"])


def test_the_page_names_every_script():
    scripts = {file.stem for file in (ROOT / "experiments").glob("[ab]_*.py")}
    page, tests = (ROOT / "docs/papers.md").read_text(), Path(__file__).read_text()
    for name in {*scripts, "leakage", "optimisers"}:
        assert f"experiments.{name} " in page
        assert f'run("{name}"' in tests


def test_classes_and_the_leaks_of_the_published_split(run):
    tables = run("a_classes")
    scores, leaks = tables["classes"], tables["leaks"]
    recalls = [value(scores, f"{name}: recall", AS_PUBLISHED) for name in CLASSES]
    assert value(scores, "Accuracy", AS_PUBLISHED) == pytest.approx(np.mean(recalls))
    assert scores["meningioma: precision", PAPER]["text"] == "99.8%"
    assert leaks["With a copy in training", "Test images"]["text"] == "24"
    assert leaks["With neither", "Accuracy"]["text"] == "no such images"


def test_later_scripts_reuse_the_fits_of_earlier_ones(run, monkeypatch, output):
    heads = run("a_heads")["heads"]
    assert all(0 <= value(heads, head, CLEAN) <= 1 for head in papers.HEADS.values())
    assert (output / "a_heads/confusion.png").exists()
    monkeypatch.setattr(lab, "fit", None)
    cited = run("a_literature")["literature"]
    assert value(cited, "Paper A", CLEAN) == value(heads, "XGBoost", CLEAN)
    assert cited["CNN, two classes (38)", CLEAN]["text"].startswith("not run: ")


def test_the_ablation_of_paper_a(run):
    table = run("a_ablation")["ablation"]
    for protocol in (AS_PUBLISHED, CLEAN):
        alone, dense = (
            value(table, row, protocol) for row in ("The CNN alone", "XGBoost on the dense tap")
        )
        gain = value(table, "Dense tap − CNN alone", protocol)
        assert gain == pytest.approx(100 * (dense - alone))


def test_resplits_without_catboost_never_test_what_the_clean_network_saw(run, monkeypatch):
    calls, refit = [], a_resplits.refit

    def watched(*arguments):
        calls.append((*arguments, refit(*arguments)))
        return calls[-1][-1]

    monkeypatch.setattr(a_resplits, "refit", watched)
    monkeypatch.setitem(sys.modules, "catboost", None)
    table = run("a_resplits", "--config.data.n_repeats=2")["spread"]
    assert table["CatBoost", CLEAN]["text"].startswith("not run: This needs the 'all' extra")
    *_, network, resplits, answers = calls[-1]
    groups, knn = answers["knn"].study.groups.group, answers["knn"]
    for split in resplits:
        assert not set(groups[split.test]) & {*groups[network.train], *groups[split.train]}
    right = np.split(knn.probabilities.argmax(1) == knn.labels, [len(resplits[0].test)])
    expected = 100 * abs(right[0].mean() - right[1].mean()) / np.sqrt(2)
    assert value(table, "KNN", CLEAN) == pytest.approx(expected)


def test_retraining_gives_each_resplit_its_own_network(run, monkeypatch):
    run("a_heads")  # So that the usual fits are kept, whichever tests ran before.
    trained_on, fit = [], lab.fit

    def watched(config, training):
        trained_on.append(training.partition.train.tolist())
        return fit(config, training)

    monkeypatch.setattr(lab, "fit", watched)
    table = run("a_resplits", "--retrain")["spread"]
    assert len(trained_on) == 1  # The clean split is the usual one, but the other is pooled anew.
    assert max(trained_on[0]) >= 96
    assert table["KNN", CLEAN]["text"] == "not run: one split has no spread"


def test_baselines(run, output, tmp_path):
    tables = run("a_baselines", "--networks=dinov2")
    assert value(tables["loss"], "dinov2, frozen, random weights", CLEAN) > 0
    assert (output / "a_baselines/curves.png").exists()
    table = run("a_baselines", "--networks=vgg19", "--config.backbone.size=32",
                f"--config.backbone.weights={tmp_path}")["accuracy"]  # fmt: skip
    assert table["vgg19, frozen", PAPER]["text"] == "92.79%"
    assert table["vgg19, frozen", CLEAN]["text"].startswith(f"not run: {tmp_path} has no")


def test_an_external_set_loses_what_training_holds(run, data, tmp_path):
    for one in read_csv(data)[96:]:
        if one["label"] == "notumor":
            (tmp_path / "no").mkdir(exist_ok=True)
            shutil.copy(data.parent / one["path"], tmp_path / "no")
    (tmp_path / "yes").mkdir()
    for i, noise in enumerate(np.random.default_rng(0).integers(256, size=(5, 48, 48), dtype="u1")):
        Image.fromarray(noise).save(tmp_path / "yes" / f"{i}.png")
    overlap = run("a_external", f"--external={tmp_path}")["overlap"]
    counts = {key: int(cell["value"]) for key, cell in overlap.items()}
    assert counts["no: copies of training images", AS_PUBLISHED] == 6
    assert counts["no: scored", AS_PUBLISHED] == 6
    assert counts["no: scored", CLEAN] <= 6 - counts["no: copies of training images", CLEAN] < 6
    assert counts["yes: scored", CLEAN] == 5


def test_the_models_of_paper_b_score_as_the_main_command_does(run, data, tmp_path):
    table = run("b_models", "--config.selection.per_family=false")["models"]
    flags = ["--config=texture_igwo:paper", f"--config.data.path={data}", f"--workdir={tmp_path}"]
    flags += ["--config.data.split=published", "--config.trust.conformal_groups=0"]
    assert bt_jax([*flags, *SETTINGS, "--config.trust.deletion_images=0"]) == 0
    voters = json.loads((tmp_path / "metrics.json").read_text())["voters"]
    for voter, title in {"xgboost": "XGBoost", "ann": "ANN", "vote": "vote"}.items():
        assert value(table, f"Section 4: {title}", AS_PUBLISHED) == voters[voter]["accuracy"]


def test_the_ablation_of_paper_b(run):
    tables = run("b_ablation")
    fused, hog = (value(tables["ablation"], row, CLEAN) for row in ("Fused", "HOG"))
    assert value(tables["gains"], "Fused − HOG", CLEAN) == pytest.approx(100 * (fused - hog))
    assert ("Fused, with IGWO − Naive Bayes", CLEAN) in tables["gains"]


def test_the_top_features_are_ranked(run):
    tables = run("b_features")
    assert tables.keys() == {"xgboost", "ann", "vote"}
    weights = [value(tables["vote"], str(rank), CLEAN) for rank in range(1, 11)]
    assert weights == sorted(weights, reverse=True)
    assert tables["vote"]["1", CLEAN]["text"].startswith(("glcm_", "hog_", "lbp_", "tamura_"))


def test_memory_scores_only_while_the_split_leaks(run):
    table = run("leakage", "--network=dinov2")["leakage"]
    published, by_picture, by_patient = (
        value(table, "Nearest neighbour on pixels", split)
        for split in ("Published", "By picture", "By patient")
    )
    assert published == 1 and published >= by_picture > by_patient
    assert by_patient < 0.6


def test_optimisers_score_as_the_library_scores_them(run, output):
    table = run("optimisers", "--seeds=2", "--config.selection.fitness=nb")["optimisers"]
    kept = [np.load(file).mean() for file in (output / "runs/optimisers").glob("*/accuracies.npy")]
    shown = [
        value(table, row, column)
        for row, column in table
        if column == "Held-out accuracy" and row != "No selection"
    ]
    assert len(shown) == 5 and sorted(shown) == pytest.approx(sorted(kept))
    assert table["No selection", "Features"]["text"] == "168"


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("a_heads", ["--config.data.path=nowhere"], "nowhere"),
        ("a_heads", ["--config.train.epoch=1"], "Did you mean --config.train.epochs?"),
        ("a_heads", ["--config.cnn.tap=conv"], "sets --config.cnn.tap itself"),
        ("a_heads", ["--colour"], "See python -m experiments.a_heads --help"),
        ("a_heads", ["{data}", "--output={data}/results"], "would write into"),
        ("a_heads", ["--output={data}/leaky.csv"], "is a file"),
        ("a_baselines", ["--networks=alexnet"], "--networks takes some of"),
        ("a_external", [], "--external"),
    ],
)
def test_a_mistake_gets_one_line(name, flags, message, data, tmp_path, capsys):
    flags = [flag.format(data=data.parent) for flag in flags]
    assert status_of(name, f"--output={tmp_path}", "--config.train.feed=device", *flags) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Error: ") and message in line


@pytest.mark.parametrize("model", [*papers.HEADS, "external"])
def test_each_quoted_f1_follows_from_its_precision_and_recall(model):
    for name in CLASSES:
        precision, recall, f1 = (papers.class_claim_a(model, name, m).value for m in papers.METRICS)
        assert f1 == pytest.approx(2 / (1 / precision + 1 / recall), abs=0.0015)


def test_a_class_name_stays_text():
    rows = {"<b>a|b</b>": {"x": Cell("hog_1 _2_"), "y": claim("99.77%")}}
    last = Table("name", "Title", rows).markdown().splitlines()[-1]
    assert last == r"| \<b\>a\|b\</b\> | hog_1 \_2\_ | 99.77% |"
