"""The manual's examples run, and its links lead somewhere."""

import re
import shutil
import sys

import numpy as np
import pytest
from sklearn.datasets import make_classification

import bt_jax
from bt_jax.classifiers.catalogue import CLASSIFIERS
from bt_jax.core.tables import write_csv
from bt_jax.pipeline.checks import check_config
from bt_jax.pipeline.config import find_setting, load_config
from bt_jax.pipeline.defaults import base_config
from bt_jax.pipeline.extractors import KINDS
from bt_jax.pipeline.run import train_and_evaluate
from examples import my_classifier, my_extractor
from tests.commands import ROOT, read_csv
from tests.pipeline.settings import probabilities

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples_in(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


CONFIG, PYTHON = examples_in("commands.md")


def test_the_config_of_your_own(tmp_path):
    (tmp_path / "mine.py").write_text(CONFIG)
    config = load_config(str(tmp_path / "mine.py"), {"grids.svm.C": "1,10,100"})
    check_config(config)
    assert (config.extractors, config.grids.svm.C) == ("cnn,texture", (1.0, 10.0, 100.0))


def test_the_python_example(cnn_run, tmp_path, monkeypatch, capsys):
    row = read_csv(cnn_run / "predictions.csv")[0]
    shutil.copytree(cnn_run, tmp_path / "runs" / "example")
    shutil.copy(row["path"], tmp_path / "scan.png")
    monkeypatch.chdir(tmp_path)
    exec(PYTHON, {})
    assert capsys.readouterr().out.startswith(row["predicted"])


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/my_*.py")), ids=lambda file: file.name)
def test_the_example_files_are_printed_as_they_are(file):
    assert file.read_text() in examples_in("extending.md")


def test_the_example_classifier_and_extractor_train_save_and_load(manifest, tmp_path, monkeypatch):
    monkeypatch.setitem(CLASSIFIERS, "centroids", my_classifier.Centroids)
    monkeypatch.setitem(KINDS, "brightness", "BrightnessExtractor")
    monkeypatch.setitem(sys.modules, "bt_jax.pipeline.extractors.brightness", my_extractor)
    config = base_config().unlock()
    config.grids.centroids = {"sharpness": (0.3, 1.0, 3.0)}
    config.brightness = {"size": 64, "count": 16}
    config.extractors, config.classifier.members = "brightness", "centroids"
    config.data.path = str(manifest)
    rows = read_csv(train_and_evaluate(config, tmp_path) / "predictions.csv")[:4]
    explained = bt_jax.load(tmp_path).explain([row["path"] for row in rows])
    np.testing.assert_allclose([one.probabilities for one in explained], probabilities(rows), 1e-4)
    assert explained[0].attributions[0].top()[0][0].startswith("brightness_")


def test_the_examples_of_texture_and_lime():
    names = {}
    exec("".join(examples_in("texture.md")), names)
    assert names["features"].shape == (4, 168) and names["wide"].shape[1] == len(names["names"])
    assert np.abs(names["found"].weights).argmax(1).min() >= 2  # An iris is told by its petals.


def test_the_examples_of_selection(texture_run, tmp_path, monkeypatch):
    table, labels = make_classification(60, 12, class_sep=3, random_state=0)
    write_csv(tmp_path / "table.csv", [*"abcdefghijkl", "label"], np.c_[table, labels].tolist())
    shutil.copytree(texture_run / "features", tmp_path / "runs" / "texture" / "features")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"X": table, "y": labels, "patients": np.arange(60) // 2}
    fitting, comparing = examples_in("selection.md")
    # Each optimiser is compiled for each table, so only the last two are kept.
    comparing = comparing.replace('"gwo", "pso", "genetic", ', "").replace("folds=5", "folds=2")
    exec(fitting + examples_in("extending.md")[1] + comparing, names)
    assert names["selector"].history_["all"]["best_cost"][-1] < 0.1
    assert len(read_csv(tmp_path / "comparison" / "summary.csv")) == 4


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_setting_in_a_command_exists(page):
    for key in re.findall(r"--config\.([a-z_]+(?:\.[a-zA-Z_]+)*)(?![\w.…])", page.read_text()):
        find_setting(load_config("sweep", {}, sweep=True), key)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
