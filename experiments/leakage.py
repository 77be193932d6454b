"""Accuracy as leakage is removed: the published split, folds by picture, and folds by patient."""

import numpy as np
from ml_collections import ConfigDict
from sklearn.neighbors import KNeighborsClassifier

from bt_jax.core.views import THUMBNAIL
from bt_jax.data.groups import Groups
from bt_jax.data.splits import Partition
from experiments import papers
from experiments.answers import Answers
from experiments.command import main
from experiments.lab import Arrays, Lab
from experiments.tables import Report, Table

FLAGS = {"--network": {"default": "mobilenet_v2", "help": "the frozen backbone (%(default)s)"}}
TEXTURE = {
    "grids.xgboost.n_estimators": "100",
    "grids.xgboost.learning_rate": "0.1",
    **papers.NO_CONFORMAL_ROWS,
}
NOTE = (
    "Folds by picture keep copies on one side. Folds by patient also keep there each patient's "
    "slices or, where patients are unknown, look-alikes. Ranges are 95% intervals over groups."
)


def experiment(lab: Lab) -> Report:
    fixed = {"selection.name": "none", "classifier.members": "xgboost"}
    texture = lab.config("texture_igwo", TEXTURE, fixed)
    backbone = papers.config_baseline(lab, lab.flags.network)
    picture = lab.study(texture).groups.picture
    splits = {
        "Published": lab.partitions("Published", texture, "published"),
        "By picture": lab.partitions(
            "By picture", texture, "folds", afresh=True, groups=Groups(picture, picture)
        ),
        "By patient": lab.partitions("By patient", texture, "folds", afresh=True),
    }
    models = {
        "Nearest neighbour on pixels": lambda each: nearest_neighbour(lab, texture, each),
        "Texture and XGBoost": lambda each: lab.test("texture-xgboost", texture, each)["vote"],
        papers.title_baseline(backbone): lambda each: lab.test(
            backbone.backbone.name, backbone, each
        )["vote"],
    }
    rows = {
        name: {title: test(partitions).cell() for title, partitions in splits.items()}
        for name, test in models.items()
    }
    return Report([Table("leakage", "Accuracy as leakage is removed", rows)], [NOTE])


def nearest_neighbour(lab: Lab, config: ConfigDict, partitions: list[Partition]) -> Answers:
    study = lab.study(config)
    labels = study.dataset.labels

    def compute() -> Arrays:
        pixels = study.decoded.pixels[THUMBNAIL].reshape(len(labels), -1).astype(np.float32)
        answers = {}
        for i, partition in enumerate(partitions):
            known = partition.seen
            model = KNeighborsClassifier(1).fit(pixels[known], labels[known])
            answers[str(i)] = model.predict_proba(pixels[partition.test])
        return answers

    answers = lab.keep("pixels", config, compute, list(map(vars, partitions)))
    return Answers.of(study, partitions, [answers[str(i)] for i in range(len(partitions))])


if __name__ == "__main__":
    raise SystemExit(main(experiment, FLAGS))
