import shutil
import sys

import jax
import numpy as np
import pytest

import bt_jax
from bt_jax.data.phantoms import write_phantoms
from bt_jax.explain.randomising import randomised
from bt_jax.main import main
from bt_jax.nets.backbones.reader import Reader
from bt_jax.pipeline.config import load_config
from bt_jax.pipeline.extractors.backbone import BackboneExtractor
from bt_jax.pipeline.study import Training, open_training_study, split_study
from tests.backbones.tiny_dinov2 import WIDTH, write_tiny_dinov2
from tests.commands import read_csv
from tests.pipeline.settings import metrics_of, probabilities, train

CONFIG = "configs/backbone.py"


@pytest.fixture(scope="module", autouse=True)
def quick_compilation():
    """These networks are so small that optimising them takes longer than running them."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_phantoms(tmp_path_factory.mktemp("data"), 96, size=56)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return write_tiny_dinov2(tmp_path_factory.mktemp("private_weights"))


def settings(weights):
    return {"backbone.weights": str(weights), "backbone.size": "42", "train.epochs": "3"}


def flags(weights):
    return [f"--config={CONFIG}", *(f"--config.{k}={v}" for k, v in settings(weights).items())]


def fit(manifest, weights, tmp_path, changes):
    config = load_config(CONFIG, {"data.path": str(manifest), **settings(weights), **changes})
    study = open_training_study(config)
    extractor = BackboneExtractor.fit(
        config, Training(study, split_study(study, config).final, tmp_path)
    )
    return extractor, study.decoded.pixels[extractor.view][:8]


def test_a_saved_model_needs_no_weights_or_extra_and_holds_no_path(
    manifest, weights, tmp_path, monkeypatch
):
    own = shutil.copytree(weights, tmp_path / "private_weights")
    run = train(flags(own), manifest, tmp_path / "run")
    history = metrics_of(run)["history"]
    assert len(history) == 3 and history[-1]["loss"] < history[0]["loss"]
    shutil.rmtree(own)
    for module in ("keras", "huggingface_hub", "safetensors", "safetensors.numpy"):
        monkeypatch.setitem(sys.modules, module, None)
    rows = read_csv(run / "predictions.csv")
    explained = bt_jax.load(run / "model").explain([row["path"] for row in rows])
    np.testing.assert_allclose([e.probabilities for e in explained], probabilities(rows), atol=1e-4)
    assert [str(e.peak[0]) if e.peak else "" for e in explained] == [row["peak_x"] for row in rows]
    for file in (run / "model").rglob("*"):
        assert file.is_dir() or tmp_path.name.encode() not in file.read_bytes()


def test_another_head_does_not_run_the_backbone(manifest, weights, tmp_path, monkeypatch):
    first, pixels = fit(manifest, weights, tmp_path, {})
    expected = first.extract(pixels).columns[:, : 2 * WIDTH]
    scrambled = randomised(first, np.random.default_rng(0)).extract(pixels).columns
    assert not np.allclose(scrambled[:, : 2 * WIDTH], expected, atol=0.01)
    monkeypatch.delattr(Reader, "read")
    changes = {"classifier.members": "svm", "train.learning_rate": "0.01"}
    second, _ = fit(manifest, weights, tmp_path, changes)
    np.testing.assert_array_equal(second.extract(pixels).columns[:, : 2 * WIDTH], expected)
    assert first.learns and not second.learns and first.key != second.key


def test_fine_tuning_changes_only_the_last_blocks(manifest, weights, tmp_path):
    frozen, pixels = fit(manifest, weights, tmp_path, {})
    changes = {"backbone.tuned": "0.5", "backbone.learning_rate": "0.003"}
    tuned, _ = fit(manifest, weights, tmp_path, {**changes, "classifier.members": "svm"})
    bodies = [one.network.backbone.body for one in (frozen, tuned)]
    assert [body.products for body in bodies] == ["bfloat16", "float32"]

    def same(part):
        return list(map(np.array_equal, *(jax.tree.leaves(part(body)) for body in bodies)))

    assert all(same(lambda body: [body.patch, body.offsets, body.blocks[0]]))
    assert not any(same(lambda body: body.blocks[1]))
    assert tuned.learns and tuned.history[-1]["loss"] < frozen.history[-1]["loss"]
    tuned.save(tmp_path)
    again = BackboneExtractor.load(tmp_path).extract(pixels).columns
    np.testing.assert_allclose(again, tuned.extract(pixels).columns, atol=1e-5)


def test_random_weights_are_declared_wherever_the_model_goes(manifest, tmp_path):
    changes = {"backbone.name": "mobilenet_v2", "train.epochs": "1"}
    extractor, pixels = fit(manifest, "random", tmp_path, changes)
    extractor.save(tmp_path)
    loaded = BackboneExtractor.load(tmp_path)
    assert "random weights" in loaded.notes[0]
    columns = loaded.extract(pixels).columns
    np.testing.assert_allclose(columns, extractor.extract(pixels).columns, atol=1e-5)
    assert columns.std(0).max() > 0.01


@pytest.mark.parametrize(
    "flag, message",
    [
        ("backbone.name=resnet", "Choose from dinov2, densenet121"),
        ("backbone.name=inception_v3", "must be at least 75"),
        ("backbone.name=resnet50", "holds 'dinov2', not timm's 'resnet50'"),
        ("backbone.tuned=2", "at most 1"),
        ("backbone.weights=", "is empty"),
        ("backbone.weights={folder}", "are damaged"),
        ("backbone.weights={folder}/..", "has no config.json"),
    ],
)
def test_mistakes_are_named(flag, message, manifest, weights, tmp_path, capsys):
    cut = shutil.copytree(weights, tmp_path / "cut")
    (cut / "model.safetensors").write_bytes((weights / "model.safetensors").read_bytes()[:9000])
    more = [f"--config.data.path={manifest}", f"--workdir={tmp_path / 'run'}"]
    assert main([*flags(weights), *more, f"--config.{flag.format(folder=cut)}"]) != 0
    assert message in capsys.readouterr().err


def test_a_missing_extra_is_named(manifest, weights, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors", None)
    more = [f"--config.data.path={manifest}", f"--workdir={tmp_path}"]
    assert main([*flags(weights), *more]) != 0
    assert "[pretrained]'" in capsys.readouterr().err
