"""What a sweep's config means, and how its results are ranked. Ray is not started."""

import itertools
import re
import sys

import numpy as np
import pytest
import yaml

from bt_jax.core.errors import UserError
from bt_jax.main import main
from bt_jax.pipeline.checks import check_config
from bt_jax.pipeline.config import load_config
from bt_jax.pipeline.sweep.cluster import share_out
from bt_jax.pipeline.sweep.plan import Trial, make_plan
from bt_jax.pipeline.sweep.ranking import rank, still_needed
from tests.commands import ROOT


def plan_of(space, **settings):
    overrides = {f"sweep.{key}": str(value) for key, value in {"space": space, **settings}.items()}
    return make_plan(load_config("cnn_xgb", overrides, sweep=True))


def finished(accuracy, log_loss=1.0):
    return {"status": "finished", "validation": {"accuracy": accuracy, "log_loss": log_loss}}


def test_a_grid_has_each_combination_once_for_each_seed():
    plan = plan_of({"train.epochs": [1, 2, 2], "grids.svm.C": [1.0, [2.0, 3.0]]}, seeds=(4, 7))
    configs = [plan.config_of(trial) for trial in plan.trials()]
    made = sorted((c.train.epochs, c.grids.svm.C, c.seed) for c in configs)
    assert made == list(itertools.product([1, 2], [(1.0,), (2.0, 3.0)], [4, 7]))
    assert plan.config.train.epochs == load_config("cnn_xgb", {}).train.epochs
    # Neighbours run at once, so they should not want the same network.
    assert [config.train.epochs for config in configs[:4]] == [1, 2, 1, 2]


def test_random_search_follows_its_ranges_and_repeats_itself():
    space = {
        "train.learning_rate": {"log_uniform": (1e-5, 1e-1)},
        "train.epochs": {"uniform": (3, 5)},
        "cnn.tap": ["dense", "conv"],
    }
    drawn = plan_of(space, search="random", n_samples=400).candidates
    assert drawn == plan_of(space, search="random", n_samples=400).candidates
    assert len({repr(one) for one in drawn}) == 400
    exponents = np.log10([one["train.learning_rate"] for one in drawn])
    np.testing.assert_allclose(np.quantile(exponents, [0, 0.5, 1]), [-5, -3, -1], atol=0.3)
    assert np.bincount([one["train.epochs"] for one in drawn])[3:] == pytest.approx(133, abs=30)
    assert len(plan_of({"train.epochs": [1, 2]}, search="random").candidates) == 2


def test_the_shipped_sweep_is_valid():
    plan = make_plan(load_config("sweep", {}, sweep=True))
    for trial in plan.trials():
        check_config(plan.config_of(trial))
    assert len(plan.trials()) == 16


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["sweep.space={'train.epoch': [1]}"], "Did you mean train.epochs?"),
        (["sweep.space={'train.epochs': ['a']}"], "which takes int"),
        (["sweep.space={'train.epochs': 3}"], "Give a list"),
        (["sweep.space=[1]"], "takes a dict"),
        (["sweep.space={'data.split_seed': [1]}"], "share one split"),
        (["sweep.space={'seed': [1]}"], "sweep.seeds"),
        (["sweep.space={'train.epochs': {'uniform': (1, 3)}}"], "search=random"),
        (["sweep.space={'augment.zoom': {'log_uniform': (0, 1)}}"], "above 0"),
        (["sweep.space={'cnn.tap': {'uniform': (0, 1)}}"], "is for numbers"),
        ([f"sweep.space={ {'train.epochs': [*range(99)], 'cnn.size': [*range(99)]} }"], "limit"),
        (["sweep.seeds=1,1"], "each once"),
        (["sweep.metric=test"], "Choose from"),
        (["data.split=folds"], "choose on test rows"),
        (["train.epochs=0"], "at least 1"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(flags, message, tmp_path, capsys):
    flags = [f"--config.{flag}" for flag in flags]
    assert main(["sweep", "--config=sweep", f"--workdir={tmp_path}", *flags]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_sweeps_config_is_not_trained_as_one_run():
    with pytest.raises(UserError, match="bt-jax sweep --config=sweep"):
        load_config("sweep", {})


def test_a_missing_extra_gives_the_install_command(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert main(["sweep", "--config=sweep"]) == 1
    assert "pip install 'bt-jax[sweep]'" in capsys.readouterr().err


def test_candidates_are_ranked_by_their_mean_and_only_with_every_seed():
    plan = plan_of({"train.epochs": [1, 2, 3, 4]}, seeds=(0, 1))
    by_candidate = [
        [finished(0.99), finished(0.5)],
        [finished(0.7, 0.9), finished(0.9, 0.9)],
        [finished(1.0), {"status": "failed"}],
        [finished(0.8, 0.4), finished(0.8, 0.4)],
    ]
    results = {Trial(c, s): by_candidate[c][s] for c in range(4) for s in range(2)}
    assert [one.candidate for one in rank(plan, results)] == [3, 1, 0]
    assert still_needed(plan, results) == {"0003-seed0", "0003-seed1"}
    del results[Trial(0, 1)]
    assert {name[:4] for name in still_needed(plan, results)} == {"0000", "0003"}
    plan.config.sweep.metric = "log_loss"
    assert [one.mean for one in rank(plan, results)] == [0.4, 0.9]


@pytest.mark.parametrize(
    ("nodes", "n_trials", "asked", "share"),
    [
        ([{"CPU": 16}], 100, (None, None), (1, 0)),
        ([{"CPU": 16}], 3, (None, None), (5, 0)),
        ([{"CPU": 2}, {"CPU": 32, "GPU": 4}], 9, (None, None), (8, 1)),
        ([{"CPU": 32, "GPU": 4}, {"CPU": 8, "GPU": 2}], 9, (None, 0.5), (2, 0.5)),
        ([{"CPU": 32, "GPU": 4}], 9, (3, 0), (3, 0)),
        ([{}], 9, (None, 1), (1, 1)),
    ],
)
def test_shares(nodes, n_trials, asked, share):
    assert share_out(nodes, n_trials, *asked) == share


def test_the_cluster_file_passes_rays_checks():
    from ray.autoscaler._private.util import validate_config

    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    validate_config({"cluster_synced_files": [], **config})  # `ray up` fills that in.
    assert all((ROOT / source).exists() for source in config["file_mounts"].values())


def test_the_manuals_example(tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/sweeps.md").read_text(), re.S)
    (tmp_path / "mine.py").write_text(code)
    plan = make_plan(load_config(str(tmp_path / "mine.py"), {}, sweep=True))
    check_config(plan.config_of(plan.trials()[0]))
    assert len(plan.trials()) == 60
