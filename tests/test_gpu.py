"""What only a GPU can show. `make test-gpu` runs these, with the other tests marked gpu."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import joblib
import numpy as np
import pytest
from sklearn.datasets import make_classification

from bt_jax.selection import Problem, knn, nb
from tests.commands import read_csv, run_in_new_process
from tests.pipeline.settings import metrics_of, probabilities

pytestmark = pytest.mark.gpu


DEVICE_FEED = "--config.train.feed=device"
TRAINED = ["cnn_xgb", "fast", "texture_igwo"]
ON_RANDOM_WEIGHTS = ["backbone", "best"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Each config, trained here and asked again on a CPU. They run side by side, to save time."""
    for package in ("ml_collections", "xgboost", "safetensors"):
        pytest.importorskip(package)
    from tests.backbones.tiny_dinov2 import write_tiny_dinov2

    root = tmp_path_factory.mktemp("runs")
    weights = write_tiny_dinov2(tmp_path_factory.mktemp("weights"))
    brief = ["--config.data.n_phantoms=320", "--config.train.epochs=3"]
    settings = {
        "cnn_xgb": [DEVICE_FEED],
        "fast": [DEVICE_FEED],
        "texture_igwo": [],
        "backbone": [*brief, f"--config.backbone.weights={weights}"],
        "best": [*brief, f"--config.lesion.weights={weights}", "--config.lesion.layers=1,2"],
    }
    threads = {"OMP_NUM_THREADS": str(max(1, joblib.cpu_count() // len(settings)))}

    def run(name):
        workdir = root / name
        flags = [f"--config=configs/{name}.py", f"--workdir={workdir}", *settings[name]]
        result = run_in_new_process(*flags, **threads)
        assert result.returncode == 0, result.stderr
        print(name, result.stderr, result.stdout)
        paths = [row["path"] for row in read_csv(workdir / "predictions.csv")]
        flags = ["predict", f"--workdir={workdir}", f"--output={root / name}.csv", *paths]
        result = run_in_new_process(*flags, JAX_PLATFORMS="cpu", CUDA_VISIBLE_DEVICES="", **threads)
        assert result.returncode == 0, result.stderr
        return workdir

    with ThreadPoolExecutor(len(settings)) as pool:
        yield {name: pool.submit(run, name).result for name in settings}


@pytest.mark.parametrize("name", TRAINED)
def test_a_model_learns_on_the_gpu(runs, name):
    metrics = metrics_of(runs[name]())
    assert metrics["accuracy"] > (0.4 if name == "texture_igwo" else 0.6)  # Chance is 0.25.
    if name != "texture_igwo":
        assert "NVIDIA" in metrics["timings"]["CNN training"]["device"]


def test_xgboost_trains_on_cuda(runs):
    timings = metrics_of(runs["cnn_xgb"]())["timings"]
    assert timings["Classifier"]["device"].startswith("xgboost on cuda")


@pytest.mark.parametrize("name", TRAINED + ON_RANDOM_WEIGHTS)
def test_a_model_from_the_gpu_gives_the_same_answers_on_a_cpu(runs, name):
    workdir = runs[name]()
    gpu, cpu = read_csv(workdir / "predictions.csv"), read_csv(workdir.with_suffix(".csv"))
    moved = np.abs(probabilities(cpu) - probabilities(gpu)).max(1)
    peaks = [(a["peak_x"], b["peak_x"]) for a, b in zip(cpu, gpu, strict=True)]
    same_peak = np.mean([a == b for a, b in peaks])
    print(f"{name}: {np.quantile(moved, [0.5, 0.95, 1])} moved, {same_peak:.1%} of peaks agree")
    assert moved.max() < 0.05
    if name in ("cnn_xgb", "fast"):
        # Rounding moves nothing, unless it carries a feature across one of a tree's thresholds.
        assert np.mean(moved > 1e-5) < 0.05
        assert same_peak > 0.95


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
