"""A small texture job's second process changes how soon the command ends, and nothing else."""

import os
import subprocess
import sys

import pytest

from bt_jax.core.process import is_cpu_only
from bt_jax.data.phantoms import write_phantoms
from bt_jax.pipeline.config import load_config
from bt_jax.pipeline.head_start import is_small_texture_job
from tests.commands import ROOT, run_in_new_process
from tests.pipeline.settings import TEXTURE, metrics_of, train

forks = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2 or not is_cpu_only(),
    reason="needs Linux, two cores and no GPU",
)


@pytest.fixture
def folder(tmp_path):
    return write_phantoms(tmp_path / "data", 128, size=48).with_name("images")


def train_in_new_process(folder, tmp_path, *flags):
    flags = *TEXTURE, f"--config.data.path={folder}", f"--workdir={tmp_path / 'run'}", *flags
    return run_in_new_process(*flags, BT_JAX_CACHE=str(tmp_path / "cache"))


@forks
def test_the_run_is_the_one_that_a_single_process_makes(folder, tmp_path):
    result = train_in_new_process(folder, tmp_path)
    assert result.returncode == 0
    assert result.stderr.count("Grouping:") == 1
    helped, alone = tmp_path / "run", train(TEXTURE, folder, tmp_path / "alone")
    assert metrics_of(helped)["timings"]["Feature export"]["device"] == "reused from the cache"
    for name in ("split.csv", "features/features.npy", "predictions.csv"):
        assert (helped / name).read_bytes() == (alone / name).read_bytes()


@forks
@pytest.mark.parametrize(
    ("flag", "message"), [("--config.seed=1", "cut.png"), ("--config.data.n_folds=1", "n_folds")]
)
def test_a_fault_is_reported_once_and_nothing_is_left_half_written(folder, tmp_path, flag, message):
    whole = next((folder / "glioma").iterdir()).read_bytes()
    (folder / "glioma" / "cut.png").write_bytes(whole[:200])
    result = train_in_new_process(folder, tmp_path, flag)
    assert (result.returncode, result.stderr.count(message)) == (1, 1)
    assert "Traceback" not in result.stderr
    assert not list(tmp_path.rglob(".partial-*"))


def test_nothing_loads_jax_before_the_fork():
    script = "import sys, bt_jax.commands.train, bt_jax.pipeline.head_start; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert not {"jax", "sklearn"} & set(loaded)


def test_only_a_small_folder_of_small_files_gets_one(folder, tmp_path):
    def is_small(path, config="texture_igwo", **settings):
        return is_small_texture_job(load_config(config, {"data.path": str(path), **settings}))

    assert is_small(folder)
    assert not is_small(folder, "cnn_xgb")
    assert not is_small(folder, **{"texture.size": "100000"})
    for path in ("", "~nobody-here", tmp_path / "missing", folder.with_name("manifest.csv")):
        assert not is_small(path)
    (folder / "volume.nii").write_bytes(bytes(2 << 20))
    assert not is_small(folder)
    (folder / "volume.nii").unlink()
    (tmp_path / "many").mkdir()
    for number in range(500):
        (tmp_path / "many" / f"{number}.png").touch()
    (folder / "linked").symlink_to(tmp_path / "many")
    assert not is_small(folder)
