"""Runs survive kills, full disks and one another."""

import os
import shutil
import subprocess
import time

import filelock
import numpy as np
import pytest
from PIL import Image

from bt_jax.main import main
from tests.commands import COMMAND, ROOT, run_in_new_process
from tests.pipeline.settings import CNN, TEXTURE, train


def test_after_kills_the_same_command_ends_as_an_unbroken_run(cnn_run, manifest, tmp_path):
    flags = [*CNN, f"--config.data.path={manifest}", f"--workdir={tmp_path}/run"]
    cache = {"BT_JAX_CACHE": str(tmp_path / "cache")}
    moments = {
        "while a checkpoint is written": ["checkpoints/*/epoch-*", "checkpoints/*/.partial-*"],
        "while the model is saved": ["features", ".partial-*/model/cnn"],
    }
    for moment, signs in moments.items():
        options = {"cwd": ROOT, "env": os.environ | cache, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([*COMMAND, *flags], **options) as process:
            while not all(any((tmp_path / "run").glob(sign)) for sign in signs):
                assert process.poll() is None, f"{moment}: {process.stderr.read()}"
                time.sleep(0.002)
            process.kill()
            log = process.stderr.read()
    assert "Resuming after epoch" in log and "Epoch 1/" not in log
    assert not any(noise in log for noise in ("WARNING", "E0000", "I0000", "tensorflow", "xla"))
    result = run_in_new_process(*flags, **cache)
    assert result.returncode == 0 and "Epoch" not in result.stderr
    assert (tmp_path / "run/predictions.csv").read_text() == (
        cnn_run / "predictions.csv"
    ).read_text()
    assert sorted(os.listdir(tmp_path / "run")) == sorted(os.listdir(cnn_run))  # noqa: PTH208


def test_a_disk_that_refuses_a_checkpoint_gives_a_short_message(manifest, tmp_path):
    flags = [*CNN, f"--config.data.path={manifest}", f"--workdir={tmp_path}", "--config.seed=5"]
    limited = ["bash", "-c", 'ulimit -f 2000; exec "$@"', "-", *COMMAND, *flags]
    result = subprocess.run(limited, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 1
    assert "free space" in result.stderr and "Traceback" not in result.stderr
    assert not list(tmp_path.glob("checkpoints/*/*"))


def test_a_finished_run_yields_to_no_other_config_or_data(manifest, tmp_path, capsys):
    data = shutil.copytree(manifest.parent, tmp_path / "data")
    run = train(TEXTURE, data / "manifest.csv", tmp_path / "run")

    def stamps():
        return {file: file.stat().st_mtime_ns for file in run.rglob("[!.]*")}

    before = stamps()
    flags = [*TEXTURE, f"--config.data.path={data}/manifest.csv", f"--workdir={run}"]
    assert main([*flags, f"--config.data.path={data}/./manifest.csv"]) == 0
    assert main([*flags, "--config.seed=1"]) == 1
    assert "different config (config.seed)" in capsys.readouterr().err
    image = next(data.glob("images/*/*.png"))
    Image.open(image).rotate(5).save(image)
    assert main(flags) == 1
    assert "different version of the data" in capsys.readouterr().err
    assert stamps() == before


def test_two_runs_cannot_share_a_workdir(manifest, tmp_path, capsys):
    with filelock.FileLock(tmp_path / ".lock"):
        assert main([*TEXTURE, f"--config.data.path={manifest}", f"--workdir={tmp_path}"]) == 1
    assert "Another process is using" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["config.json", "model", "predictions.csv"])
def test_a_users_own_files_are_not_overwritten(name, manifest, tmp_path):
    (tmp_path / name).write_text("mine")
    assert main([*TEXTURE, f"--config.data.path={manifest}", f"--workdir={tmp_path}"]) == 1
    assert (tmp_path / name).read_text() == "mine"


def test_resuming_deletes_nothing_that_the_run_did_not_write(texture_run, manifest, tmp_path):
    shutil.copy(texture_run / "config.json", tmp_path)
    mine = [tmp_path / "features" / "mine.py", tmp_path / "other" / ".partial-x" / "file"]
    for file in mine:
        file.parent.mkdir(parents=True)
        file.touch()
    assert main([*TEXTURE, f"--config.data.path={manifest}", f"--workdir={tmp_path}"]) == 1
    assert all(file.exists() for file in mine)


def test_features_are_those_of_the_weights_now_in_the_cache(manifest, tmp_path, monkeypatch):
    monkeypatch.setenv("BT_JAX_CACHE", str(tmp_path / "cache"))
    brief = [*CNN, "--config.train.epochs=1"]
    train(brief, manifest, tmp_path / "first")
    (network,) = (tmp_path / "cache" / "networks").iterdir()
    other = train(brief, manifest, tmp_path / "other", "--config.seed=1")
    (retrained,) = set(network.parent.iterdir()) - {network}
    shutil.rmtree(network)
    retrained.rename(network)  # As if the same recipe had been trained again, on other hardware.
    again = train(brief, manifest, tmp_path / "again")
    np.testing.assert_array_equal(*(np.load(r / "features/features.npy") for r in (other, again)))
