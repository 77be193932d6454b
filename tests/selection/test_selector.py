import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from bt_jax.core.errors import UserError
from bt_jax.selection import Fitness, IGWOSelector, check_optimiser

ROOT = Path(__file__).parents[2]
LABELS = np.arange(100) % 2
NOISE = np.random.default_rng(0).normal(size=(100, 40))
TABLE = NOISE + 1.5 * LABELS[:, None] * np.isin(np.arange(40), [3, 17, 31])
ENOUGH_WOLVES = 200  # To find the one best subset of 20 features, whatever the seed.


def spy(seen):
    """A fitness that rewards size, and notes each problem that it is given."""
    return Fitness(
        errors=lambda masks, _: 1 - masks.mean(axis=1),
        prepare=lambda problem, max_size: seen.append(problem),
        compiled=False,
    )


def test_estimator_checks(quick_compilation):
    check_estimator(IGWOSelector(n_wolves=3, n_iter=1, fitness="nb"), on_skip=None)


def test_finds_planted_features_keeps_names_and_repeats_itself():
    names = np.array([f"f{i}" for i in range(40)])
    selector = IGWOSelector().fit(TABLE, np.array(["no", "yes"])[LABELS])
    assert {"f3", "f17", "f31"} <= set(selector.get_feature_names_out(names))
    assert selector.user_code_ == {}
    assert len(json.loads(json.dumps(selector.history_))["all"]["best_cost"]) == 51
    np.testing.assert_array_equal(IGWOSelector().fit(TABLE, LABELS).support_, selector.support_)


def test_a_data_frame_keeps_its_column_names():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(TABLE).add_prefix("f")
    chosen = IGWOSelector().set_output(transform="pandas").fit_transform(frame, LABELS)
    assert chosen["f17"].equals(frame["f17"])


def test_held_out_accuracy_on_noise_is_chance_although_the_search_finds_a_low_cost():
    scores = []
    for seed in range(4):
        noise = np.random.default_rng(seed).normal(size=(125, 40))
        pipeline = make_pipeline(IGWOSelector(), KNeighborsClassifier())
        scores.extend(cross_val_score(pipeline, noise, np.arange(125) % 2))
    assert np.mean(scores) == pytest.approx(0.5, abs=0.07)
    assert IGWOSelector().fit(NOISE, LABELS).history_["all"]["best_cost"][-1] < 0.35


def test_inner_folds_keep_groups_whole_inside_a_pipeline():
    seen, groups = [], np.array([f"patient {row // 4}" for row in range(100)])
    pipeline = make_pipeline(IGWOSelector(fitness=spy(seen), n_folds=4), GaussianNB())
    pipeline.fit(TABLE, LABELS, igwoselector__groups=groups)
    (problem,) = seen
    assert problem.n_folds == 4
    assert (np.ptp(problem.folds.reshape(25, 4), axis=1) == 0).all()


@pytest.mark.parametrize(
    ("settings", "widths", "selected"),
    [
        ({}, [20], 20),
        ({"k_features": 7}, [20], 7),
        ({"filter": "none", "k_features": 7}, [40], 7),
        ({"filter": "gain_ratio", "keep_fraction": 0.1}, [10], 10),
        ({"families": ["b"] * 30 + ["a"] * 10, "k_features": 9}, [15, 10], 9),
        ({"families": ["a"] * 2 + ["b"] * 38, "k_features": 9}, [2, 19], 9),
    ],
)
def test_filter_families_and_cap(quick_compilation, settings, widths, selected):
    seen = []
    selector = IGWOSelector(ENOUGH_WOLVES, fitness=spy(seen), **settings).fit(TABLE, LABELS)
    assert [problem.features.shape[1] for problem in seen] == widths
    assert selector.support_.sum() == selected
    assert list(selector.history_) == list(dict.fromkeys(settings.get("families", ["all"])))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_wolves": 2}, "n_wolves"),
        ({"k_features": 0.5}, "k_features"),
        ({"keep_fraction": 50}, "keep_fraction"),
        ({"balance": "no"}, "balance"),
        ({"filter": "chi2"}, "filter"),
        ({"transfer": "s"}, "transfer"),
        ({"optimiser": "wolf"}, "gwo, pso"),
        ({"optimiser": "missing.py:x"}, "Cannot load missing.py"),
        ({"optimiser": "json:nothing"}, "defines no 'nothing'"),
        ({"optimiser": "json:loads"}, "Optimiser"),
        ({"fitness": "sklearn.svm:SVR"}, "classifier"),
        ({"families": ["a"]}, "40 columns"),
        ({"families": list("abcd") * 10, "k_features": 3}, "4 families"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        IGWOSelector(**settings).fit(TABLE, LABELS)


def test_a_classifier_by_reference_selects_as_its_compiled_twin(quick_compilation):
    slow = IGWOSelector(n_wolves=4, n_iter=3, fitness="sklearn.naive_bayes:GaussianNB")
    fast = IGWOSelector(n_wolves=4, n_iter=3, fitness="nb").fit(TABLE, LABELS)
    np.testing.assert_array_equal(slow.fit(TABLE, LABELS).support_, fast.support_)
    assert slow.user_code_["fitness"]["name"] == "sklearn.naive_bayes:GaussianNB"


def test_the_examples_run_and_are_recorded_without_their_folder():
    file = ROOT / "examples" / "my_optimiser.py"
    check_optimiser(f"{file}:pbil")
    fitness = f"{ROOT}/examples/my_fitness.py:centroid_error"
    selector = IGWOSelector(optimiser=f"{file}:pbil", fitness=fitness).fit(TABLE, LABELS)
    assert selector.support_[[3, 17, 31]].all()
    assert selector.user_code_["optimiser"] == {
        "name": "my_optimiser.py:pbil",
        "sha256": hashlib.sha256(file.read_bytes()).hexdigest(),
    }


def test_an_edited_file_is_read_again(tmp_path):
    file, outcomes = tmp_path / "mine.py", []
    for sign in "+-":
        file.write_text(f"def error(mask, problem):\n    return 1 {sign} mask.mean()\n")
        selector = IGWOSelector(ENOUGH_WOLVES, fitness=f"{file}:error").fit(TABLE, LABELS)
        outcomes.append((selector.support_.sum(), selector.user_code_["fitness"]["sha256"]))
    assert [size for size, _ in outcomes] == [1, 20]
    assert outcomes[0][1] != outcomes[1][1]
