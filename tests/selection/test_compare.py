import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from bt_jax.core.tables import write_csv
from bt_jax.selection import FeatureTable, IGWOSelector, compare_optimisers
from bt_jax.selection.statistics import holm, paired_tests, stability
from tests.commands import read_csv


def test_holm_matches_a_worked_example():
    np.testing.assert_allclose(holm([0.01, 0.04, 0.03, 0.005]), [0.03, 0.06, 0.06, 0.02])


def test_stability_equals_the_mean_of_kunchevas_index_for_equal_sizes():
    rng = np.random.default_rng(0)
    supports = np.stack([np.argsort(np.arange(20) + rng.normal(0, 5, 20)) < 6 for _ in range(4)])
    shared = np.array([(supports[i] & supports[j]).sum() for i in range(4) for j in range(i)])
    assert stability(supports) == pytest.approx(((shared * 20 - 36) / (6 * 14)).mean())


def test_paired_tests_on_a_clean_sweep_and_on_ties():
    friedman, *pairs = paired_tests("abc", np.arange(1, 4)[:, None] * np.arange(1.0, 9))
    assert friedman["p"] == pytest.approx(np.exp(-8))  # A chi-square of 16 with 2 degrees.
    assert [pair["p_holm"] for pair in pairs] == pytest.approx([3 * 2 / 2**8] * 3)
    assert pairs[0]["difference"] == -4.5
    assert [test["p"] for test in paired_tests("abc", np.ones((3, 8)))] == [1] * 4


def test_a_comparison_from_files_to_files(quick_compilation, tmp_path):
    rng = np.random.default_rng(0)
    labels = np.arange(120) % 2
    planted = rng.normal(size=(120, 60)) + labels[:, None] * (np.arange(60) < 4)
    rows = ([*row, label] for row, label in zip(planted.tolist(), labels, strict=True))
    write_csv(tmp_path / "=planted$x^$.csv", [*(f"f{i}" for i in range(60)), "label"], rows)
    # Noise in which each row has three copies: only folds that split a group could score on it.
    groups = np.arange(120) // 4
    copies = FeatureTable("copies", rng.normal(size=(30, 60))[groups], groups % 2, groups)

    comparison = compare_optimisers(
        [tmp_path / "=planted$x^$.csv", copies],
        ["gwo", "genetic", "random"],
        selector=IGWOSelector(n_wolves=10, n_iter=20, fitness="nb"),
        n_seeds=8,
        n_outer_folds=3,
        output=tmp_path / "out",
    )

    wolves, _, random, wolves_on_noise, *_ = comparison.summary()
    assert wolves["cost"] < random["cost"]
    assert wolves["cost_rank"] < random["cost_rank"]
    assert wolves["accuracy"] > 0.7 > wolves_on_noise["accuracy"]
    assert wolves["stability"] > wolves_on_noise["stability"]

    def read(name):
        return read_csv(tmp_path / "out" / f"{name}.csv")

    seeds = read("seeds")
    assert len(seeds) == 2 * 3 * 8
    assert seeds[0]["table"] == "'=planted$x^$"
    assert np.mean([float(row["cost"]) for row in seeds[:8]]) == pytest.approx(wolves["cost"])
    assert max(int(row["evaluations"]) for row in read("convergence")) == 210
    tests = read("tests")
    assert {row["paired_by"] for row in tests} == {"seed", "table"}
    assert (tests[2]["first"], tests[2]["second"]) == ("gwo", "random")
    assert float(tests[2]["p_holm"]) < 0.05
    assert json.loads((tmp_path / "out" / "settings.json").read_text())["n_iter"] == 20
    with Image.open(tmp_path / "out" / "convergence.png") as plot:
        assert plot.width > 2 * plot.height

    alone = {"$a^$": comparison.trials["copies"]["gwo"]}
    replace(comparison, trials={"copies": alone}).write(tmp_path / "out")
    assert len(read("seeds")) == 8 and not (tmp_path / "out" / "tests.csv").exists()
