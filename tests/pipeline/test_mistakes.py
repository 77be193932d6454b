"""A user's mistake ends early, with a short message that names it."""

import shutil
import subprocess
import sys

import pytest

from bt_jax.main import main
from tests.commands import ROOT, read_csv
from tests.pipeline.settings import CNN, TEXTURE, metrics_of, train


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.train.epoch=3", "Did you mean --config.train.epochs?"),
        ("--config.train.epochs=many", "--config.train.epochs takes a whole number"),
        ("--config.train.epochs=0", "--config.train.epochs is 0"),
        ("--config.train.learning_rate=nan", "--config.train.learning_rate is nan"),
        ("--config.cnn.tap=last", "Choose from dense, conv"),
        ("--config.classifier.members=xgb", "Choose from xgboost"),
        ("--config.classifier.members=knn:hog", "'knn:hog' names features that the run lacks"),
        ("--config.data.split=random", "Choose from grouped, published, folds"),
        ("--config.data.test_fraction=20", "--config.data.test_fraction is 20"),
        ("--config.data.split_seed=-1", "--config.data.split_seed is -1"),
        ("--config.data.path=/no/such/data", "/no/such/data does not exist"),
        ("--config.data.path=", "--config.data.path is empty"),
        ("--config=configs/none.py", "cnn_xgb, "),
        ("--config=cnn_xgb:papre", "no variant 'papre'"),
        ("--config.grids.xgboost.n_estimators=0,10", "--config.grids.xgboost.n_estimators"),
        ("--config.trust.coverage=90", "--config.trust.coverage is 90"),
        ("--wrokdir=x", "--wrokdir"),
    ],
)
def test_a_bad_flag(flag, message, manifest, tmp_path, capsys):
    assert main([*CNN, f"--config.data.path={manifest}", f"--workdir={tmp_path}", flag]) == 1
    error = capsys.readouterr().err
    assert message in error
    assert "Epoch" not in error and len(error) < 500


def test_help_and_misspelt_keys_import_nothing_heavy():
    code = (
        "import sys, bt_jax.main as m; m.main(['--config=cnn_xgb', '--config.sed=1']);"
        "print([name for name in ('jax', 'tensorflow', 'sklearn') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).strip() == b"[]"


def test_a_misspelt_choice_in_a_grid_is_found_before_the_data_is_read(capsys):
    flags = ["--config.classifier.members=svm", "--config.grids.svm.kernel=rfb"]
    assert main([*CNN, *flags, "--config.data.path=/no/such/data"]) == 1
    assert "--config.grids.svm.kernel" in capsys.readouterr().err


def test_a_workdir_inside_the_data(manifest, capsys):
    data = manifest.parent / "images"
    assert main([*CNN, f"--config.data.path={data}", f"--workdir={data}/run"]) == 1
    assert "would write into" in capsys.readouterr().err
    assert not (data / "run").exists()


def test_one_class(manifest, tmp_path, capsys):
    shutil.copytree(manifest.parent / "images" / "glioma", tmp_path / "data" / "glioma")
    assert main([*CNN, f"--config.data.path={tmp_path}/data", f"--workdir={tmp_path}/run"]) == 1
    assert "only one class, 'glioma'" in capsys.readouterr().err


def test_unreadable_files_are_all_named_and_skipped_only_on_request(manifest, tmp_path, capsys):
    data = shutil.copytree(manifest.parent / "images", tmp_path / "data")
    broken = sorted(data.glob("*/*.png"))[:200:70]
    for file in broken:
        file.write_bytes(file.read_bytes()[:900])
    assert main([*TEXTURE, f"--config.data.path={data}", f"--workdir={tmp_path}/run"]) == 1
    error = capsys.readouterr().err
    assert all(file.name in error for file in broken)
    run = train(TEXTURE, data, tmp_path / "run", "--config.data.skip_unreadable")
    assert len(read_csv(run / "split.csv")) == 317
    assert all(file.name in str(metrics_of(run)["split"]["notes"]) for file in broken)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.json", '{"format_version": 99}', "has format 99"),
        ("classifier/0/booster.ubj", "", "damaged or incomplete"),
        ("cnn/weights/manifest.ocdbt", "", "damaged or incomplete"),
    ],
)
def test_a_newer_or_damaged_model(file, content, message, cnn_run, manifest, tmp_path, capsys):
    model = shutil.copytree(cnn_run / "model", tmp_path / "model")
    (model / file).write_text(content)
    assert main(["predict", f"--workdir={model}", str(manifest)]) == 1
    assert message in capsys.readouterr().err
