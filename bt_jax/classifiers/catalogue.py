"""The classifiers that a config or a saved model can name."""

from bt_jax.classifiers import catboost
from bt_jax.classifiers.ann import Ann
from bt_jax.classifiers.base import Classifier
from bt_jax.classifiers.boosted import BoostedTrees
from bt_jax.classifiers.naive_bayes import NaiveBayes
from bt_jax.classifiers.neighbours import NearestNeighbours
from bt_jax.classifiers.softmax import Softmax
from bt_jax.classifiers.svm import Svm
from bt_jax.classifiers.trees import DecisionTree, RandomForest

CLASSIFIERS: dict[str, type[Classifier]] = {
    "xgboost": BoostedTrees,
    "knn": NearestNeighbours,
    "random_forest": RandomForest,
    "naive_bayes": NaiveBayes,
    "ann": Ann,
    "svm": Svm,
    "decision_tree": DecisionTree,
    "catboost": catboost.CatBoost,
    "softmax": Softmax,
}


def new_classifier(kind: str, seed: int) -> Classifier:
    if kind == "catboost":
        catboost.new_model()  # If it is missing, say so before the extractors train.
    model = CLASSIFIERS[kind]()
    return model.set_params(random_state=seed) if "random_state" in model.get_params() else model
