"""Paper B, figures 11 to 13: the ten features that LIME weighs most, for each voter."""

import numpy as np

from bt_jax.data.splits import Partition
from bt_jax.pipeline.config import names_in
from bt_jax.pipeline.fitting import Fit
from experiments import papers
from experiments.command import main
from experiments.lab import Arrays, Lab
from experiments.papers import PAPER, VOTERS_B
from experiments.tables import Cell, Report, Table, estimate

IMAGES = 16  # Of each fit's test set.
CLAIMS = {
    "ann": "GLCM contrast and HOG gradients",
    "xgboost": "the ANN's, and a few Tamura measures",
    "vote": "no single feature predominates",
}
NOTE = (
    "A weight is LIME's change in probability for one standard deviation, without its sign: the "
    "mean over test images and over fits, where a feature that IGWO dropped counts as 0. The range "
    "is the lowest to the highest fit. The paper's text names no ranks."
)


def experiment(lab: Lab) -> Report:
    config = papers.config_b(lab, "paper", {})

    def explain(fitted: Fit, partition: Partition) -> Arrays:
        model = fitted.model
        table = fitted.table[np.random.default_rng(0).permutation(partition.test)[:IMAGES]]
        weights = {"names": np.array(model.names)}
        by_image = model.attributor.attribute(table, model.vote.predict(table))
        for alike in zip(*by_image, strict=True):
            if alike[0].method == "LIME":
                sizes = [[abs(one.weights.get(name, 0)) for name in model.names] for one in alike]
                weights[alike[0].voter] = np.mean(sizes, axis=0)
        return weights

    fits = {
        title: [lab.measure("texture-lime", config, one, explain, IMAGES) for one in partitions]
        for title, partitions in papers.protocols(lab, config, "folds").items()
    }
    tables = []
    for voter in [*names_in(config.classifier.members), "vote"]:
        if voter in fits[papers.CLEAN][0]:
            ranked = {title: top_ten(each, voter) for title, each in fits.items()}
            rows: dict[str, dict[str, Cell]] = {"1": {PAPER: Cell(CLAIMS.get(voter, "not given"))}}
            for title, cells in ranked.items():
                for rank, cell in enumerate(cells, 1):
                    rows.setdefault(str(rank), {})[title] = cell
            name = VOTERS_B.get(voter, voter)
            tables.append(Table(voter.replace(":", "_"), f"Top ten features: {name}", rows))
    return Report(tables, [NOTE])


def top_ten(fits: list[Arrays], voter: str) -> list[Cell]:
    weights, cells = np.array([one[voter] for one in fits]), []
    for column in np.argsort(-weights.mean(0), kind="stable")[:10]:
        own, name = weights[:, column], fits[0]["names"][column]
        if own.any():
            cell = estimate(own.mean(), (own.min(), own.max()), "Mean absolute weight")
            cells.append(cell._replace(text=f"{name}: {cell.text}", label=name))
    return cells


if __name__ == "__main__":
    raise SystemExit(main(experiment))
