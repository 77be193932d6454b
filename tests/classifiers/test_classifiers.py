import itertools
import json
import math
import threading
import weakref

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator
from xgboost import XGBClassifier

from bt_jax.classifiers.ann import Ann
from bt_jax.classifiers.boosted import BoostedTrees
from bt_jax.classifiers.catalogue import CLASSIFIERS, new_classifier
from bt_jax.classifiers.catboost import CatBoost
from bt_jax.classifiers.naive_bayes import NaiveBayes
from bt_jax.classifiers.neighbours import NearestNeighbours
from bt_jax.classifiers.storage import load_vote, save_vote
from bt_jax.classifiers.svm import Svm
from bt_jax.classifiers.trees import DecisionTree, RandomForest
from bt_jax.classifiers.tuning import search_grid
from bt_jax.classifiers.vote import Member, WeightedVote
from bt_jax.core.dealing import grouped_folds
from bt_jax.core.devices import when_xla_compiles

X, Y = make_classification(240, 6, n_informative=4, n_classes=3, class_sep=1.5, random_state=0)
GROUPS = np.arange(240) // 4


@pytest.mark.parametrize(
    "estimator",
    [
        BoostedTrees(10),
        Svm(),
        NearestNeighbours(),
        NaiveBayes(),
        DecisionTree(),
        RandomForest(5),
        Ann(learning_rate=0.03, epochs=4),
        CatBoost(10, 0.5),
        WeightedVote([Member("nb", GaussianNB()), Member("knn", KNeighborsClassifier(1))]),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learns_estimator_checks(estimator):
    if isinstance(estimator, CatBoost):
        pytest.importorskip("catboost")
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize("name", [name for name in CLASSIFIERS if name != "softmax"])
def test_each_classifier_learns_and_comes_back_from_disk(name, tmp_path):
    if name == "catboost":
        pytest.importorskip("catboost")
    vote = WeightedVote([Member(name, new_classifier(name, 0), columns=[0, 1, 2, 3, 4, 5])])
    vote.fit(1000 * X[:180], Y[:180], GROUPS[:180])
    assert vote.score(1000 * X[180:], Y[180:]) > 0.65
    save_vote(vote, tmp_path / "vote")
    np.testing.assert_allclose(load_vote(tmp_path / "vote").poll(X), vote.poll(X), atol=1e-12)


def test_the_vote_is_scikit_learns_with_weights_from_grouped_folds():
    voters = [("nb", GaussianNB()), ("knn", KNeighborsClassifier())]
    folds = PredefinedSplit(grouped_folds(Y, GROUPS, 3, 0))
    weights = [np.mean(cross_val_predict(voter, X, Y, cv=folds) == Y) for _, voter in voters]
    expected = VotingClassifier(voters, voting="soft", weights=weights).fit(X, Y).predict_proba(X)
    vote = WeightedVote([Member(*voter) for voter in voters]).fit(X, Y, GROUPS)
    assert weights[0] != weights[1]
    np.testing.assert_allclose(vote.predict_proba(X), expected)


def test_a_member_that_only_remembers_groups_gets_no_credit():
    rng = np.random.default_rng(0)
    table, labels = rng.normal(size=(60, 5))[GROUPS], rng.integers(2, size=60)[GROUPS]
    vote = WeightedVote([Member("knn", KNeighborsClassifier(1))])
    assert clone(vote).fit(table, labels).trials_[0][0].accuracy > 0.85
    assert clone(vote).fit(table, labels, GROUPS).trials_[0][0].accuracy < 0.65


def test_held_out_rows_choose_the_settings_and_are_not_fitted():
    held_out = np.arange(240) >= 160
    member = Member("knn", KNeighborsClassifier(), {"n_neighbors": (1, 7)}, columns=[1, 3])
    vote = WeightedVote([member]).fit(X, Y, held_out=held_out)
    expected = KNeighborsClassifier(7).fit(X[:160, [1, 3]], Y[:160]).predict_proba(X[:, [1, 3]])
    np.testing.assert_allclose(vote.predict_proba(X), expected)
    np.testing.assert_allclose(vote.narrowed([1, 2, 3]).predict_proba(X[:, 1:4]), expected)


def test_one_booster_scores_each_number_of_trees_as_separate_fits_would():
    grid = {"n_estimators": (3, 20), "max_depth": (1, 3)}
    trials = search_grid(BoostedTrees(), grid, X, Y, None, [np.arange(240) >= 160]).trials
    assert len(trials) == 4
    for trial in trials:
        plain = XGBClassifier(**trial.settings, learning_rate=0.1, max_bin=64).fit(X[:160], Y[:160])
        assert trial.brier == pytest.approx(brier_score_loss(Y[160:], plain.predict_proba(X[160:])))
    assert [trial.brier for trial in trials] == sorted(trial.brier for trial in trials)


def test_the_best_point_is_kept_from_the_search_and_equals_a_fresh_fit(monkeypatch):
    noisy = np.random.default_rng(0).permutation(Y)  # So that the fewest trees are best.
    fresh = BoostedTrees(3).fit(X[:160], noisy[:160])
    fits, fit = [], BoostedTrees.fit
    monkeypatch.setattr(BoostedTrees, "fit", lambda *given: fits.append(1) or fit(*given))
    member = Member("xgboost", BoostedTrees(), {"n_estimators": (3, 60)})
    vote = WeightedVote([member]).fit(X, noisy, held_out=np.arange(240) >= 160)
    kept = vote.members_[0].estimator
    assert (len(fits), kept.get_params()) == (1, fresh.get_params())
    np.testing.assert_array_equal(kept.predict_proba(X), fresh.predict_proba(X))
    np.testing.assert_array_equal(kept.shap_values(X, Y), fresh.shap_values(X, Y))


def test_fits_side_by_side_give_the_search_of_one_after_another():
    grid = {"n_estimators": (3, 20), "max_depth": (1, 3)}
    folds = np.arange(3)[:, None] == GROUPS % 3
    serial, parallel = (
        search_grid(BoostedTrees(), grid, X, Y, GROUPS, folds, side_by_side=choice)
        for choice in (False, True)
    )
    assert parallel.trials == serial.trials
    np.testing.assert_array_equal(parallel.answers, serial.answers)
    np.testing.assert_array_equal(parallel.model.predict_proba(X), serial.model.predict_proba(X))


@pytest.mark.parametrize("alone", [False, True])
def test_small_fits_leave_the_callers_thread_unless_they_fit_alone(alone, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    monkeypatch.setattr("bt_jax.core.devices.platform", lambda: "cpu")
    on_callers = set()

    class Watched(NaiveBayes):
        fits_alone = alone

        def fit(self, X, y):
            on_callers.add(threading.current_thread() is caller)
            return super().fit(X, y)

    caller = threading.current_thread()
    WeightedVote([Member("watched", Watched()), Member("nb", NaiveBayes())]).fit(X, Y)
    assert on_callers == {alone}


def test_a_search_holds_no_model_for_each_fold():
    alive, counts = weakref.WeakSet(), []

    class Counted(NaiveBayes):
        def fit(self, X, y):
            alive.add(self)
            counts.append(len(alive))
            return super().fit(X, y)

    folds = np.arange(10)[:, None] == GROUPS % 10
    search_grid(Counted(), {"var_smoothing": (1e-9, 0.1, 1)}, X, Y, None, folds)
    assert len(counts) == 30
    assert max(counts) <= 3  # The best, the last point's, and the one being fitted.


def test_after_a_rehearsal_the_ann_has_nothing_to_compile():
    ann, compiled = Ann(hidden=(7, 5), epochs=2), []
    with when_xla_compiles(lambda: compiled.append("rehearsal")):
        ann.rehearse(n_classes=3)
    assert not hasattr(ann, "classes_")
    with when_xla_compiles(lambda: compiled.append("fit")):
        ann.fit(X, Y)
    assert compiled == ["rehearsal"]


def test_held_out_answers_are_the_votes_out_of_fold():
    voters = [("nb", GaussianNB()), ("knn", KNeighborsClassifier())]
    vote = WeightedVote([Member(*voter) for voter in voters]).fit(X, Y, GROUPS)
    reference = VotingClassifier(voters, voting="soft", weights=vote.weights_)
    folds = PredefinedSplit(grouped_folds(Y, GROUPS, 3, 0))
    expected = cross_val_predict(reference, X, Y, cv=folds, method="predict_proba")
    np.testing.assert_allclose(vote.held_out_answers_, expected[vote.held_out_rows_])


def test_softmax_averages_the_logits_of_two_networks():
    actual = new_classifier("softmax", 0).fit(X, Y).predict_proba(X)
    np.testing.assert_allclose(actual, softmax((X[:, :3] + X[:, 3:]) / 2, axis=1))


def test_of_a_wide_table_the_trees_read_the_telling_columns(tmp_path):
    table = np.random.default_rng(0).normal(size=(240, 3000))
    table[:, 2500] += 4 * Y
    table[:, 7] = 0
    BoostedTrees(10, max_features=20).fit(table[:160], Y[:160]).save(tmp_path)
    model = BoostedTrees().restore(tmp_path)
    assert model.score(table[160:], Y[160:]) > 0.9
    assert np.abs(model.shap_values(table, Y)).sum(0).argmax() == 2500


@pytest.mark.parametrize(("n_classes", "target"), [(3, 2), (2, 0), (2, 1)])
def test_shap_values_are_shapleys_by_enumeration(n_classes, target):
    model, row = BoostedTrees(2, max_depth=3).fit(X[:, :3], Y % n_classes), np.float32(X[0, :3])
    trees = list(map(json.loads, model.booster_.get_dump(with_stats=True, dump_format="json")))

    def expectation(node, known):
        if "leaf" in node:
            return node["leaf"]
        feature, children = int(node["split"][1:]), node["children"]
        if feature in known:
            side = node["yes" if row[feature] < np.float32(node["split_condition"]) else "no"]
            return expectation(next(one for one in children if one["nodeid"] == side), known)
        return sum(one["cover"] * expectation(one, known) for one in children) / node["cover"]

    def worth(known):
        margins = np.reshape([expectation(tree, known) for tree in trees], (2, -1)).sum(0)
        margins = np.pad(margins, (n_classes - len(margins), 0))  # Of two, the first's is 0.
        return margins[target] - margins.mean()

    expected = np.zeros(3)
    for order in itertools.permutations(range(3)):
        for place, feature in enumerate(order):
            gain = worth(order[: place + 1]) - worth(order[:place])
            expected[feature] += gain / math.factorial(3)
    shap = model.shap_values(row[None], np.array([target]))[0]
    assert shap.any()
    np.testing.assert_allclose(shap, expected, atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (NearestNeighbours(4, "distance"), KNeighborsClassifier(4, weights="distance")),
        (NaiveBayes(0.01), GaussianNB(var_smoothing=0.01)),
        (DecisionTree(max_depth=4), DecisionTreeClassifier(max_depth=4, random_state=0)),
        (RandomForest(7), RandomForestClassifier(7, random_state=0)),
        *((Svm(2, kernel), SVC(C=2, kernel=kernel)) for kernel in ("linear", "rbf", "poly")),
    ],
    ids=str,
)
def test_predictions_from_arrays_are_scikit_learns(ours, theirs, n_classes):
    table, labels = X[:160] * np.arange(1, 7), Y[:160] % n_classes
    actual = ours.fit(table, labels).predict_proba(X)
    reference = make_pipeline(StandardScaler(), theirs).fit(table, labels)
    if isinstance(ours, Svm):
        margins = reference.decision_function(X)
        margins = margins if n_classes > 2 else np.outer(margins, [0, 1])
        np.testing.assert_allclose(actual, softmax(ours.sharpness_ * margins, axis=1), atol=1e-6)
    else:
        np.testing.assert_allclose(actual, reference.predict_proba(X), atol=1e-9)


def test_a_saved_member_that_holds_a_pickle_is_refused(tmp_path):
    save_vote(WeightedVote([Member("nb", NaiveBayes())]).fit(X, Y), tmp_path / "vote")
    np.savez(tmp_path / "vote" / "0" / "fitted.npz", priors_=np.array([math.sqrt]))
    with pytest.raises(ValueError, match="allow_pickle"):
        load_vote(tmp_path / "vote")
