"""Paper A, table 4: each class under the CNN with XGBoost, and what copies add to the accuracy."""

import numpy as np

from bt_jax.data.splits import find_leaks
from experiments import papers
from experiments.answers import confusions
from experiments.command import main
from experiments.lab import Lab
from experiments.papers import beside, cell_of
from experiments.tables import Cell, Report, Table, claim


def experiment(lab: Lab) -> Report:
    config, results = papers.config_a(lab), papers.run_a(lab)
    study = lab.study(config)
    rows = {"Accuracy": beside(claim(papers.ACCURACY_A), results, cell_of, "xgboost")}
    for name in study.dataset.classes:
        for metric, title in papers.METRICS.items():
            claimed = papers.class_claim_a("xgboost", name, metric)
            rows[f"{name}: {title}"] = beside(claimed, results, cell_of, "xgboost", metric, name)

    answers = results[papers.AS_PUBLISHED]["xgboost"]
    partitions = papers.protocols(lab, config, "grouped")[papers.AS_PUBLISHED]
    copied, related = (
        np.concatenate([find_leaks(ids, one)[one.test] for one in partitions])
        for ids in (study.groups.picture, study.groups.group)
    )
    subsets = {
        "With a copy in training": copied,
        "With no copy, but a relative": related & ~copied,
        "With neither": ~related,
    }
    leaks = {
        title: {"Test images": Cell(f"{kept.sum():,}"), "Accuracy": answers.where(kept).cell()}
        for title, kept in subsets.items()
    }
    tables = [
        Table("classes", "Paper A's table 4: each class", rows),
        Table("leaks", "The test images of paper A's protocol", leaks),
    ]
    matrices = confusions(papers.pick(results, {"xgboost": "CNN and XGBoost"}))
    return Report(tables, [papers.ABOUT_A], {"confusion": matrices})


if __name__ == "__main__":
    raise SystemExit(main(experiment))
