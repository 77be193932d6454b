"""`compare`, on real runs and on folders with known answers."""

import shutil

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from bt_jax.core.errors import UserError
from bt_jax.core.tables import write_csv
from bt_jax.evaluation.paired import compare
from bt_jax.main import main
from bt_jax.pipeline.comparing import compare_runs
from tests.commands import read_csv
from tests.pipeline.settings import metrics_of


def answers(labels, right):
    return np.eye(2)[np.where(right, labels, 1 - labels)] * 0.8 + 0.1


def evaluation(folder, rows, groups=None):
    """`rows` are a path, a label and the probability of "a"."""
    cells = [(path, label, p, 1 - p) for path, label, p in rows]
    write_csv(folder / "predictions.csv", ["path", "label", "p_a", "p_b"], cells)
    (folder / "metrics.json").write_text("{}")
    if groups:
        write_csv(folder / "groups.csv", ["path", "group"], groups.items())
    return folder


def test_single_images_give_mcnemars_test_and_scipys_interval():
    rng = np.random.default_rng(0)
    labels, right = rng.integers(2, size=300), rng.random((2, 300)) < [[0.75], [0.85]]
    first, second = (answers(labels, one) for one in right)
    result = compare(labels, first, second, np.arange(300))
    gains = right[1].astype(int) - right[0]
    assert result.p_value == pytest.approx(stats.binomtest(sum(gains > 0), sum(gains != 0)).pvalue)
    interval = stats.bootstrap([gains], np.mean, method="percentile", rng=1).confidence_interval
    assert result.differences["accuracy"][2:] == pytest.approx(interval, abs=0.007)
    expected = [f1_score(labels, one.argmax(1), average="macro") for one in (first, second)]
    assert result.differences["macro_f1"][:2] == pytest.approx(expected)


def test_a_group_counts_once_however_many_images_it_has():
    groups = np.repeat(np.arange(10), np.arange(1, 11) * 3)
    labels = groups % 2
    first, second = (answers(labels, ~np.isin(groups, bad)) for bad in ([3, 6, 9], [1]))
    result = compare(labels, first, second, groups)
    gains = np.bincount(groups, (second.argmax(1) == labels) * 1 - (first.argmax(1) == labels))
    exact = stats.permutation_test([gains], np.sum, permutation_type="samples").pvalue
    assert result.p_value == pytest.approx(exact) and result.p_value > 0.2
    alone = compare(labels, first, second, np.arange(len(labels)))
    assert alone.p_value < 1e-6
    width, narrow = (np.ptp(one.differences["accuracy"][2:]) for one in (result, alone))
    assert width > 3 * narrow


def test_two_runs_are_compared_wherever_their_data_lay(cnn_run, texture_run, tmp_path, capsys):
    result = compare_runs(cnn_run, texture_run)
    for name, difference in result.differences.items():
        expected = [metrics_of(run)[name] for run in (cnn_run, texture_run)]
        assert difference[:2] == pytest.approx(expected, abs=1e-4)
    assert result.n_groups == metrics_of(cnn_run)["n_groups"]
    moved = shutil.copytree(cnn_run, tmp_path / "moved")
    for file in moved.glob("*.csv"):
        file.write_text(file.read_text().replace("/images/", "/elsewhere/"))
    assert compare_runs(moved, texture_run) == result
    assert main(["compare", str(cnn_run), str(moved)]) == 0
    said = capsys.readouterr().out
    assert "+0.0000 to +0.0000" in said and "Neither is shown to be more accurate" in said


def test_a_run_is_compared_with_an_evaluation_of_its_test_rows(texture_run, tmp_path):
    rows = read_csv(texture_run / "predictions.csv")[::-1]
    write_csv(tmp_path / "test.csv", ["path", "label"], [(r["path"], r["label"]) for r in rows])
    flags = [f"--workdir={texture_run}", str(tmp_path / "test.csv"), f"--output={tmp_path}/out"]
    assert main(["evaluate", *flags]) == 0
    result = compare_runs(tmp_path / "out", texture_run)
    assert (result.n_images, result.only_first_right, result.only_second_right) == (len(rows), 0, 0)
    assert compare_runs(tmp_path / "out", tmp_path / "out").n_groups < len(rows)


def test_rows_are_paired_by_path_and_groups_are_joined(tmp_path):
    rows = [("w", "a", 0.9), ("x", "b", 0.9), ("y", "a", 0.1), ("z", "b", 0.1)]
    first = evaluation(tmp_path / "1", rows, {"w": 0, "x": 0, "y": 1, "z": 2})
    better = [("z", "b", 0.1), ("y", "a", 0.9), ("x", "b", 0.9), ("w", "a", 0.9)]
    second = evaluation(tmp_path / "2", better, {"w": 0, "x": 1, "y": 1, "z": 2})
    result = compare_runs(first, second)
    assert (result.n_groups, result.differences["accuracy"][:2]) == (2, (0.5, 0.75))


def test_models_may_spell_their_classes_differently(tmp_path):
    first = evaluation(tmp_path / "1", [("x", "a", 0.9), ("y", "b", 0.8)], {"x": 0, "y": 1})
    second = evaluation(tmp_path / "2", [])
    (second / "predictions.csv").write_text("path,label,p_B,p_A\nx,A,0.1,0.9\ny,B,0.8,0.2\n")
    assert compare_runs(first, second).differences["accuracy"][:2] == (0.5, 1)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("x", "a", 0.9), ("z", "b", 0.2)], "test sets differ.* 1 in common.* has y"),
        ([("x", "a", 0.9), ("y", "b", 0.2), ("z", "b", 0.2)], "test sets differ.* has z"),
        ([("x", "a", 0.9), ("y", "a", 0.2)], "labels differ: y is 'b'"),
        ([("x", "a", 0.9), ("y", "b", np.nan)], "cannot read the probabilities"),
        ([("x", "a", 0.9), ("y", "b", 0.2)], "which images are related"),
    ],
)
def test_what_cannot_be_paired_is_refused(rows, message, tmp_path):
    first = evaluation(tmp_path / "1", [("x", "a", 0.9), ("y", "b", 0.2)])
    with pytest.raises(UserError, match=message):
        compare_runs(first, evaluation(tmp_path / "2", rows))
    with pytest.raises(UserError, match="holds no test results"):
        compare_runs(first, tmp_path)
