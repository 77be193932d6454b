import jax
import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier

from bt_jax.selection import Problem, knn, nb
from bt_jax.selection.fitness import nearest, neighbours
from bt_jax.selection.fitness.adapters import from_classifier

MODELS = {"knn": (knn, KNeighborsClassifier()), "nb": (nb, GaussianNB())}


def make_table(n_rows, n_features, n_classes):
    table, labels = make_classification(
        n_rows,
        n_features,
        n_informative=6,
        n_classes=n_classes,
        weights=[0.6 / n_classes] * (n_classes - 1),
        random_state=0,
    )
    rng = np.random.default_rng(0)
    table = table * 10 ** rng.uniform(-3, 3, n_features) + 1000
    return table, labels, rng.choice(4, n_rows, p=[0.4, 0.3, 0.2, 0.1])


def random_masks(n_features, sizes):
    rng = np.random.default_rng(1)
    return np.stack([rng.permutation(n_features) < size for size in sizes])


def errors_of(fitness, problem, masks):
    prepared = fitness.prepare(problem, int(masks.sum(axis=1).max()))
    return jax.jit(lambda *arguments: fitness.errors(*arguments))(masks, prepared)


def reference(model, table, labels, folds, masks, scoring="accuracy"):
    options = {"cv": PredefinedSplit(folds), "scoring": scoring}
    table = scale(table)
    return [1 - cross_val_score(model, table[:, m], labels, **options).mean() for m in masks]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("n_rows", "n_features", "n_classes", "balance"),
    [(150, 20, 2, False), (700, 20, 7, True), (90, 300, 3, False)],
)
def test_errors_match_scikit_learn(name, n_rows, n_features, n_classes, balance):
    fitness, model = MODELS[name]
    table, labels, folds = make_table(n_rows, n_features, n_classes)
    masks = random_masks(n_features, [2, 3, 7, 12, 20])
    problem = Problem.from_table(table, labels, folds, balance=balance)
    scoring = "balanced_accuracy" if balance else "accuracy"
    expected = reference(model, table, labels, folds, masks, scoring)
    np.testing.assert_allclose(errors_of(fitness, problem, masks), expected, atol=1e-6)


@pytest.mark.parametrize("tile", [2**15, 2**19])  # Many tiles; then teams of unequal size.
def test_knn_in_tiles_and_with_copies_matches_scikit_learn(monkeypatch, tile):
    monkeypatch.setattr(neighbours, "CPU_TILE", tile)
    monkeypatch.setattr(neighbours, "GPU_TILE", tile)
    table, labels, folds = make_table(700, 20, 3)
    table[350:], labels[350:] = table[:350], labels[:350]
    masks = random_masks(20, [2, 3, 7, 12, 20])
    expected = reference(KNeighborsClassifier(), table, labels, folds, masks)
    actual = errors_of(knn, Problem.from_table(table, labels, folds), masks)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_the_gpu_branch_finds_the_same_neighbours(monkeypatch):
    monkeypatch.setattr(nearest.lax, "platform_dependent", lambda x, cpu, default: default(x))
    rng = np.random.default_rng(0)
    distances, labels = rng.random((640, 30), np.float32), rng.integers(0, 5, 640)
    found = jax.jit(nearest.nearest_labels, static_argnums=(2, 3))(distances, labels, 5, 5)
    np.testing.assert_array_equal(found, labels[distances.argsort(axis=0)[:5]])


def test_knn_memory_is_bounded_on_50000_rows():
    rows = np.arange(50_000)
    problem = Problem.from_table(np.random.default_rng(0).random((50_000, 84)), rows % 4, rows % 5)
    lowered = jax.jit(knn.errors).lower(np.ones((400, 84), bool), knn.prepare(problem, 84))
    memory = lowered.compile().memory_analysis()
    assert memory.temp_size_in_bytes + memory.argument_size_in_bytes < 2**31


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_naive_bayes_with_a_rare_class_and_features_constant_in_a_class():
    table, labels, folds = make_table(150, 10, 3)
    table[labels == 0, 0] = 1000
    labels[0] = 3
    masks = random_masks(10, [4, 8, 10])
    expected = reference(GaussianNB(), table, labels, folds, masks)
    actual = errors_of(nb, Problem.from_table(table, labels, folds), masks)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("fitness", [knn, nb])
def test_a_constant_feature_is_no_better_than_chance(fitness):
    rows = np.arange(100)
    problem = Problem.from_table(np.full((100, 1), 0.1), rows % 2, rows % 5)
    assert errors_of(fitness, problem, np.ones((1, 1), bool))[0] > 0.499


def test_any_classifier_scores_as_in_scikit_learn_and_is_seeded():
    table, labels, folds = make_table(150, 20, 2)
    masks = random_masks(20, [5, 12])
    fitness = from_classifier(DecisionTreeClassifier(max_features=1), seed=3)
    actual = fitness.errors(masks, fitness.prepare(Problem.from_table(table, labels, folds), 20))
    model = DecisionTreeClassifier(max_features=1, random_state=3)
    np.testing.assert_allclose(actual, reference(model, table, labels, folds, masks), atol=1e-6)
