"""Whole sweeps of a network, with a plain loop in place of Ray."""

import json
import runpy
import shutil
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from bt_jax.core.curves import Curve
from bt_jax.data.phantoms import write_phantoms
from bt_jax.main import main
from bt_jax.pipeline.model import Model
from bt_jax.pipeline.sweep import run as sweeping
from bt_jax.pipeline.sweep import stopping
from bt_jax.pipeline.sweep.folder import SweepFolder
from bt_jax.pipeline.sweep.plan import Trial, make_plan
from bt_jax.pipeline.sweep.settings import add_sweep
from bt_jax.pipeline.sweep.stopping import Referee, Stopped
from bt_jax.pipeline.sweep.trial import run_trial
from bt_jax.selection import IGWOSelector
from tests.commands import read_csv
from tests.pipeline.settings import CNN, TEXTURE, metrics_of

# The last rate is the first to have peers to lose to, and the last classifier does not exist.
SPACE = {"train.learning_rate": [3e-3, 2e-3, 0.0], "classifier.members": ["knn", "svm", "<b>"]}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    root = tmp_path_factory.mktemp("sweep")
    flags = ["sweep", *CNN, "--config.train.epochs=3", f"--config.sweep.space={SPACE}"]
    flags += ["--config.sweep.seeds=0,1", "--config.sweep.stop_at=0.5"]
    flags += [f"--config.data.path={write_phantoms(root / 'data', 320, size=80)}"]
    done = SimpleNamespace(flags=flags, folder=root / "out", cache=root / "cache", ran=[], held=[])

    def one_by_one(plan, trials, folder, on_end, may_grow):
        for trial in trials:
            run_trial(plan, trial, folder)
            on_end(trial)
            done.ran.append(trial.name)
            done.held.append(len(list(folder.scratch.glob("stages/networks/*"))))

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BT_JAX_CACHE", str(done.cache))
        patch.setattr(sweeping, "connection", nullcontext)
        patch.setattr(sweeping, "require", lambda *_: SimpleNamespace(tune_trials=one_by_one))
        with pytest.MonkeyPatch.context() as blind:
            # So brief a training is all noise. The rule itself is tested below.
            blind.setattr(stopping, "statistics", SimpleNamespace(median=lambda scores: 1.0))
            blind.delattr(Model, "assess")  # The only way in which a test image is ever scored.
            assert main([*flags, f"--workdir={done.folder}"]) == 0
        done.rows = read_csv(done.folder / "results.csv")
        yield done


def test_weak_trials_stop_and_bad_ones_fail_alone(swept):
    assert len(swept.rows) == 18
    for row in swept.rows:
        if row["classifier.members"] == "<b>":
            assert (row["status"], row["rank"]) == ("failed", "") and "Choose from" in row["reason"]
        elif row["train.learning_rate"] == "0.0":
            assert (row["status"], row["rank"]) == ("stopped", "")
            assert row["epochs"] == {"0": "2", "1": "0"}[row["seed"]]
        else:
            assert (row["status"], row["epochs"]) == ("finished", "3") and row["rank"]
    page = (swept.folder / "report.html").read_text()
    assert page.count("data:image/png") == 3 and "&lt;b&gt;" in page


def test_each_network_is_trained_once_and_only_the_best_are_kept(swept):
    logs = "".join(file.read_text() for file in swept.folder.glob("trials/*/log.txt"))
    assert logs.count("Epoch 1/3") == 5  # Two rates with two seeds, and the one that was stopped.
    assert (max(swept.held), swept.held[-1]) == (4, 2)
    assert len(list(swept.cache.glob("networks/*"))) == 2
    assert max(file.stat().st_size for file in swept.folder.rglob("*")) < 300_000


def test_validation_figures_come_from_validation_rows_alone(swept):
    sides = read_csv(swept.folder / "split.csv")
    tuning = [row for row in sides if (row["split"], row["conformal"]) == ("validation", "0")]
    metrics = metrics_of(swept.folder / "trials" / swept.rows[0]["trial"])
    assert metrics["validation"]["n_images"] == len(tuning) and "accuracy" not in metrics


def test_the_best_config_repeats_its_trial_without_training(swept, tmp_path):
    assert main([f"--config={swept.folder}/best.py", f"--workdir={tmp_path}"]) == 0
    metrics, trial = (
        metrics_of(tmp_path),
        metrics_of(swept.folder / "trials" / swept.rows[0]["trial"]),
    )
    assert metrics["validation"] == trial["validation"]
    assert metrics["timings"]["CNN training"]["device"] == "reused from the cache"
    assert (tmp_path / "split.csv").read_text() == (swept.folder / "split.csv").read_text()
    best = runpy.run_path(str(swept.folder / "best.py"))["get_config"]()
    assert best.data.get_type("series") is str

    import tensorflow as tf

    for folder in (tmp_path, swept.folder / "trials" / swept.rows[0]["trial"]):
        (file,) = folder.glob("tensorboard/1-cnn-training/*tfevents*")
        events = [tf.compat.v1.Event.FromString(r.numpy()) for r in tf.data.TFRecordDataset(file)]
        assert [event.step for event in events[1:]] == [1, 2, 3]
        for event, figures in zip(events[1:], metrics["history"], strict=True):
            assert {v.tag: v.simple_value for v in event.summary.value} == pytest.approx(figures)


def test_the_same_command_tries_only_failed_trials_again(swept, tmp_path, capsys):
    flags = [*swept.flags, f"--workdir={shutil.copytree(swept.folder, tmp_path / 'again')}"]
    swept.ran.clear()
    assert main([*flags, "--config.sweep.cpus_per_trial=2"]) == 0
    assert sorted(swept.ran) == [row["trial"] for row in swept.rows if row["status"] == "failed"]
    assert main([*flags, "--config.train.epochs=7"]) == 1
    assert "sweep of a different config (config.train.epochs)" in capsys.readouterr().err


def test_a_sweep_and_other_files_keep_out_of_each_others_way(swept, tmp_path, capsys):
    (tmp_path / "results.csv").write_text("mine")
    assert main([*swept.flags, f"--workdir={tmp_path}"]) == 1
    assert (tmp_path / "results.csv").read_text() == "mine"
    assert main([f"--config={swept.folder}/best.py", f"--workdir={swept.folder}"]) == 1
    assert main(["audit", str(swept.folder.parent / "data"), f"--output={swept.folder}"]) == 1
    assert capsys.readouterr().err.count("overwrit") == 3


def test_a_node_with_other_data_gives_no_figure(swept, tmp_path):
    record = json.loads((swept.folder / "sweep.json").read_text())
    (tmp_path / "sweep.json").write_text(json.dumps(record | {"split": "another"}))
    config = runpy.run_path(str(swept.folder / "best.py"))["get_config"]()
    run_trial(make_plan(add_sweep(config, {})), Trial(0, 0), SweepFolder(tmp_path))
    assert (
        "not the data that the sweep began with"
        in metrics_of(tmp_path / "trials/0000-seed0")["reason"]
    )


def test_the_median_rule(tmp_path):
    def survives(key, accuracies, seed=0):
        referee = Referee(SweepFolder(tmp_path), Trial(0, seed), first_seed=0, stop_at=0.5)
        try:
            referee(Curve("stage", key, 4, [{"validation_accuracy": a} for a in accuracies]))
        except Stopped:
            return False
        return True

    assert survives("a", [0.5, 0.8]) and survives("b", [0.1, 0.2])  # Too few to judge by.
    assert survives("c", [0.1])  # Too soon.
    assert not survives("c", [0.1, 0.4])
    assert not survives("c", [])  # Another trial that wants the same network.
    assert survives("d", [0.4, 0.0])  # By its best epoch, and level with the median.
    assert survives("e", [0.0, 0.0], seed=1)
    assert survives("f", [0.0] * 4)  # Already trained.
    assert survives("b", [0.1, 0.2, 0.2])  # A verdict stands.


def test_a_selector_never_sees_the_rows_that_rank_it(swept, tmp_path, monkeypatch):
    seen, fit = [], IGWOSelector.fit

    def spy(self, X, y, groups):
        seen.extend(groups.tolist())
        return fit(self, X, y, groups)

    monkeypatch.setattr(IGWOSelector, "fit", spy)
    flags = ["--config.sweep.space={'selection.name': ['none', 'igwo']}", "--config.sweep.seeds=0"]
    flags += ["--config.classifier.members=knn", swept.flags[-1]]
    assert main(["sweep", *TEXTURE, *flags, f"--workdir={tmp_path}"]) == 0
    sides = read_csv(tmp_path / "split.csv")
    assert set(seen) == {int(row["group"]) for row in sides if row["split"] == "train"}
    ranking = [row for row in sides if (row["split"], row["conformal"]) == ("validation", "0")]
    sizes = [metrics_of(trial)["validation"]["n_images"] for trial in tmp_path.glob("trials/*")]
    assert sizes == [len(ranking)] * 2
