"""The two papers' protocols, and the claims that more than one script quotes."""

from collections.abc import Callable, Mapping

from ml_collections import ConfigDict

from bt_jax.classifiers.catalogue import new_classifier
from bt_jax.core.errors import UserError
from bt_jax.data.class_names import class_key
from bt_jax.data.splits import Partition
from bt_jax.nets.backbones.loading import RANDOM
from experiments.answers import Answers
from experiments.lab import Lab, Settings
from experiments.tables import Cell, claim, not_run

PAPER, AS_PUBLISHED, CLEAN = "The paper", "Ours, its protocol", "Ours, no leakage"
ABOUT_A = "Paper A's figures are for Nickparvar's collection. Ranges are 95% intervals over groups."
ABOUT_B = "Paper B's figures are for Navoneel's collection. Ranges are 95% intervals over groups."
ACCURACY_A = "99.77%"
HEADS = {
    "svm": "SVM",
    "knn": "KNN",
    "decision_tree": "Decision tree",
    "naive_bayes": "Naive Bayes",
    "random_forest": "Random forest",
    "catboost": "CatBoost",
    "xgboost": "XGBoost",
}
VOTERS_B = HEADS | {"ann": "ANN"}
METRICS = {"precision": "precision", "recall": "recall", "f1": "F1"}
_CLASSES_A = ("glioma", "meningioma", "notumor", "pituitary")
# Paper A's tables 8 and 5: precision, recall and F1, for each of its classes in turn.
_PER_CLASS_A = {
    "svm": "98.6 95.0 96.7  95.1 96.7 95.9  99.2 100 99.6  98.7 99.6 99.1",
    "knn": "98.2 95.3 96.7  95.4 96.4 95.9  99.2 100 99.6  98.3 99.3 98.8",
    "decision_tree": "99.3 98.3 98.8  98.0 98.3 98.2  100 100 100  99.0 99.6 99.3",
    "naive_bayes": "98.2 95.0 96.6  95.1 95.7 95.4  99.2 100 99.6  98.0 99.6 98.8",
    "random_forest": "95.5 93.3 94.4  90.3 93.3 91.8  98.7 96.9 97.8  97.6 98.8 98.2",
    "catboost": "97.9 95.0 96.4  94.8 96.4 95.6  99.2 100 99.6  98.6 99.0 98.8",
    "xgboost": "99.3 99.7 99.5  99.8 99.3 99.5  100 100 100  100 100 100",
    "external": "99.7 98.2 99.0  97.0 98.8 97.9  99.4 100 99.7  99.4 98.6 99.0",
}
# Paper A's table 6. XGBoost's values are in the config.
_WINNERS_A = {
    "grids.svm.kernel": "linear",
    "grids.svm.C": "0.1",
    "grids.knn.n_neighbors": "3",
    "grids.decision_tree.max_depth": "20",
    "grids.naive_bayes.var_smoothing": "1e-9",
    "grids.random_forest.n_estimators": "50",
    "grids.catboost.learning_rate": "0.01",
}
NO_CONFORMAL_ROWS = {"trust.conformal_groups": "0"}  # They would only be lost to training.

ByProtocol = dict[str, dict[str, Answers]]  # Then by voter.


def beside[Result](
    claimed: Cell, results: Mapping[str, Result], cell: Callable[..., Cell], *of: str
) -> dict[str, Cell]:
    """A row: the claim, then `cell(result, *of)` for each protocol's result."""
    return {PAPER: claimed} | {protocol: cell(one, *of) for protocol, one in results.items()}


def cell_of(voters: Mapping[str, Answers], voter: str, *metric: str) -> Cell:
    return voters[voter].cell(*metric) if voter in voters else not_run(why_missing(voter))


def gain_of(voters: Mapping[str, Answers], voter: str, other: str) -> Cell:
    return voters[voter].gain_over(voters[other])


def why_missing(head: str) -> str:
    """Empty if the classifier is installed."""
    try:
        new_classifier(head, seed=0)
    except UserError as error:
        return str(error)
    return ""


def class_claim_a(model: str, name: str, metric: str) -> Cell:
    if class_key(name) not in _CLASSES_A:
        return claim(None)
    place = len(METRICS) * _CLASSES_A.index(class_key(name)) + list(METRICS).index(metric)
    return claim(_PER_CLASS_A[model].split()[place] + "%")


def config_a(lab: Lab, members: str = "", tap: str = "dense", **usual: str) -> ConfigDict:
    """By default with all the heads, and the CNN's own, so that one fit serves most tables."""
    members = members or ",".join(head for head in [*HEADS, "softmax"] if not why_missing(head))
    fixed = {"classifier.members": members, "cnn.tap": tap}
    return lab.config("cnn_xgb:paper", _WINNERS_A | usual, fixed)


def config_b(lab: Lab, variant: str, fixed: Settings) -> ConfigDict:
    """With 253 images one split is noise, so each protocol is repeated."""
    usual = {"data.n_repeats": "3", **NO_CONFORMAL_ROWS}
    return lab.config(f"texture_igwo:{variant}", usual, fixed)


def config_baseline(lab: Lab, name: str) -> ConfigDict:
    """A pretrained network, at paper A's image size and number of epochs."""
    fixed = {"backbone.name": name, "classifier.members": "softmax"}
    return lab.config(f"backbone:{name}", {"train.epochs": "50"}, fixed)


def title_baseline(config: ConfigDict) -> str:
    chosen = config.backbone
    state = f"{chosen.tuned:.0%} fine-tuned" if chosen.tuned else "frozen"
    return f"{chosen.name}, {state}{', random weights' * (chosen.weights == RANDOM)}"


def kinds(clean: str) -> dict[str, str]:
    """Each protocol's kind of split, where `clean` is the one that stands for no leakage."""
    return {AS_PUBLISHED: "published", CLEAN: clean}


def protocols(lab: Lab, config: ConfigDict, clean: str) -> dict[str, list[Partition]]:
    return {title: lab.partitions(title, config, kind) for title, kind in kinds(clean).items()}


def run_both(lab: Lab, name: str, config: ConfigDict, clean: str) -> ByProtocol:
    splits = protocols(lab, config, clean)
    return {title: lab.test(name, config, partitions) for title, partitions in splits.items()}


def run_a(lab: Lab) -> ByProtocol:
    return run_both(lab, "cnn", config_a(lab), "grouped")


def pick(results: ByProtocol, titles: Mapping[str, str]) -> ByProtocol:
    """Those of the voters that ran, under their titles."""
    return {
        protocol: {title: voters[voter] for voter, title in titles.items() if voter in voters}
        for protocol, voters in results.items()
    }
