"""What only a GPU can show. `make test-gpu` runs these, with the other tests marked gpu."""

import json
import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from sklearn.datasets import make_classification

import bt_jax
from bt_jax.selection import Problem, knn, nb
from tests.commands import read_csv, run_in_new_process

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module", params=["cnn_xgb", "fast"])
def gpu_run(request, tmp_path_factory):
    pytest.importorskip("ml_collections")
    pytest.importorskip("xgboost")
    workdir = tmp_path_factory.mktemp(request.param, numbered=False)
    flags = [f"--config=configs/{request.param}.py", "--config.train.feed=device"]
    result = run_in_new_process(*flags, f"--workdir={workdir}")
    assert result.returncode == 0, result.stderr
    print(result.stderr, result.stdout)
    return workdir


def test_training_in_bfloat16_learns_and_xgboost_runs_on_cuda(gpu_run):
    metrics = json.loads((gpu_run / "metrics.json").read_text())
    assert metrics["accuracy"] > 0.6
    assert "NVIDIA" in metrics["timings"]["CNN training"]["device"]
    if gpu_run.name == "cnn_xgb":
        assert metrics["timings"]["Classifier"]["device"].startswith("xgboost on cuda")
    else:
        assert list(metrics["members"]) == ["softmax"]


def test_a_model_from_the_gpu_gives_the_same_answers_on_a_cpu(gpu_run, tmp_path):
    expected = read_csv(gpu_run / "predictions.csv")
    paths = [row["path"] for row in expected]
    flags = ["predict", f"--workdir={gpu_run}", f"--output={tmp_path}/cpu.csv", *paths]
    result = run_in_new_process(*flags, JAX_PLATFORMS="cpu", CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 0, result.stderr
    actual, names = read_csv(tmp_path / "cpu.csv"), [f"p_{c}" for c in bt_jax.load(gpu_run).classes]
    cpu, gpu = (np.float64([[r[n] for n in names] for r in rows]) for rows in (actual, expected))
    moved = np.abs(cpu - gpu).max(1)
    print(f"Largest move {moved.max():.2g}; {(moved > 1e-5).sum()} of {len(moved)} over 1e-5")
    # Rounding moves nothing, unless it carries a feature across one of a tree's thresholds.
    assert np.mean(moved > 1e-5) < 0.05
    assert moved.max() < 0.05
    same_peak = [a["peak_x"] == b["peak_x"] for a, b in zip(actual, expected, strict=True)]
    assert np.mean(same_peak) > 0.95


@pytest.mark.parametrize("fitness", [knn, nb], ids=["knn", "nb"])
def test_igwos_fitness_is_the_cpus(fitness):
    table, labels = make_classification(4570, 84, n_informative=12, n_classes=4, random_state=0)
    problem = Problem.from_table(table, labels, np.arange(4570) % 5)
    masks, errors = np.random.default_rng(0).random((20, 84)) < 0.5, []
    for device in (jax.devices("gpu")[0], jax.devices("cpu")[0]):
        with jax.default_device(device):
            errors.append(np.array(jax.jit(fitness.errors)(masks, fitness.prepare(problem, 84))))
    np.testing.assert_allclose(*errors, atol=1e-3)  # Four rows, where neighbours nearly tie.


def test_tensorflow_holds_no_gpu_memory():
    pytest.importorskip("tensorflow")
    code = (
        "from bt_jax.data.feeding import import_tensorflow;"
        "print(import_tensorflow().config.list_logical_devices('GPU'))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], env=os.environ).strip() == b"[]"
