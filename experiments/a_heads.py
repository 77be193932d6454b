"""Paper A, table 8 and figure 8: seven classifiers on the CNN's features."""

from experiments import papers
from experiments.answers import confusions
from experiments.command import main
from experiments.lab import Lab
from experiments.papers import HEADS, beside, cell_of
from experiments.tables import Report, Table, claim

CLAIMS = {
    "svm": "98.03%",
    "knn": "97.95%",
    "decision_tree": "99.16%",
    "naive_bayes": "97.80%",
    "random_forest": "95.66%",
    "catboost": "97.86%",
    "xgboost": papers.ACCURACY_A,
}


def experiment(lab: Lab) -> Report:
    results = papers.run_a(lab)
    overall = {HEADS[head]: beside(claim(CLAIMS[head]), results, cell_of, head) for head in HEADS}
    by_class = {
        f"{HEADS[head]}, {name}: {title}": beside(
            papers.class_claim_a(head, name, metric), results, cell_of, head, metric, name
        )
        for head in HEADS
        for name in lab.study(papers.config_a(lab)).dataset.classes
        for metric, title in papers.METRICS.items()
    }
    tables = [
        Table("heads", "Paper A's table 8: accuracy", overall),
        Table("classes", "Paper A's table 8: each class", by_class),
    ]
    return Report(tables, [papers.ABOUT_A], {"confusion": confusions(papers.pick(results, HEADS))})


if __name__ == "__main__":
    raise SystemExit(main(experiment))
