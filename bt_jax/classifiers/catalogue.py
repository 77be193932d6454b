"""The classifiers that a config can name."""

from collections.abc import Callable

from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from bt_jax.classifiers import catboost
from bt_jax.classifiers.ann import Ann
from bt_jax.classifiers.boosted import BoostedTrees
from bt_jax.classifiers.softmax import Softmax
from bt_jax.classifiers.svm import Svm


def _catboost(seed: int) -> BaseEstimator:
    catboost.new_model()  # If it is missing, say so before the extractors train.
    return catboost.CatBoost(random_state=seed)


# Each takes a seed. Those that compare features with one another standardise them first.
CLASSIFIERS: dict[str, Callable[[int], BaseEstimator]] = {
    "xgboost": lambda seed: BoostedTrees(random_state=seed),
    "knn": lambda _: make_pipeline(StandardScaler(), KNeighborsClassifier(algorithm="brute")),
    "random_forest": lambda seed: RandomForestClassifier(random_state=seed, n_jobs=-1),
    "naive_bayes": lambda _: make_pipeline(StandardScaler(), GaussianNB()),
    "ann": lambda seed: Ann(random_state=seed),
    "svm": lambda seed: Svm(random_state=seed),
    "decision_tree": lambda seed: DecisionTreeClassifier(random_state=seed),
    "catboost": _catboost,
    "softmax": lambda _: Softmax(),
}
