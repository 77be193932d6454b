"""Paper A, table 5: the CNN with XGBoost on another collection, which may overlap its own."""

import numpy as np

from bt_jax.core.errors import UserError
from bt_jax.core.views import THUMBNAIL
from bt_jax.data.class_names import class_key, sounds_healthy
from bt_jax.data.copies import find_relatives
from bt_jax.data.readers import read_slices
from bt_jax.data.splits import Partition
from bt_jax.pipeline.fitting import Fit
from bt_jax.pipeline.study import open_study
from experiments import papers
from experiments.answers import Answers, confusions
from experiments.command import main
from experiments.lab import Arrays, Lab
from experiments.papers import AS_PUBLISHED, beside
from experiments.tables import Cell, Report, Table, claim

FLAGS = {"--external": {"required": True, "metavar": "PATH", "help": "the other collection"}}
NOTE = (
    "The paper does not name its external set, so its figures are for other images. Under its "
    "protocol all of ours are scored. With no leakage, the model is that of the grouped split, and "
    "images that copy or look like one that it learned from are left out. That changes the mix of "
    "classes, so compare recalls."
)


def experiment(lab: Lab) -> Report:
    config = papers.config_a(lab, "xgboost")
    study, reading = lab.study(config), {"skip_unreadable": config.data.skip_unreadable}
    external = open_study(lab.flags.external, [], series=config.data.series, **reading)
    classes, labels = external.dataset.classes, external.dataset.labels
    meanings = match(study.dataset.classes, classes)

    def predict(fitted: Fit, partition: Partition) -> Arrays:
        model = fitted.model.merged(meanings)
        answers = model.predict_proba(one.pixels for one in read_slices(external.dataset.rows))
        seen = study.decoded.pixels[THUMBNAIL][partition.seen]
        found = find_relatives(external.decoded.pixels[THUMBNAIL], seen)
        return {
            "answers": answers[:, list(map(model.classes.index, classes))],
            "copies of training images": found.has_copy,
            "look-alikes of training images": found.has_look_alike,
        }

    everything = np.arange(len(labels))
    whole = [Partition(train=everything[:0], validation=everything[:0], test=everything)]
    results: dict[str, Answers] = {}
    overlap: dict[str, dict[str, Cell]] = {}
    for title, (partition, *_) in papers.protocols(lab, config, "grouped").items():
        found = lab.measure("cnn-external", config, partition, predict, external.fingerprint)
        results[title] = Answers.of(external, whole, [found.pop("answers")])
        is_new = ~np.any(list(found.values()), axis=0)
        scored = is_new | (title == AS_PUBLISHED)
        results[title] = results[title].where(scored)
        for i, name in enumerate(classes):
            for kind, rows in {**found, "scored": scored}.items():
                own = rows[labels == i]
                count = Cell(f"{own.sum():,} of {len(own):,}", own.sum(), axis="Images")
                overlap.setdefault(f"{name}: {kind}", {})[title] = count
    scores = {"Accuracy": beside(claim("98.90%"), results, Answers.cell)}
    for name in classes:
        for metric, title in papers.METRICS.items():
            claimed = papers.class_claim_a("external", name, metric)
            scores[f"{name}: {title}"] = beside(claimed, results, Answers.cell, metric, name)
    tables = [
        Table("external", f"Paper A's table 5, on {lab.flags.external}", scores),
        Table("overlap", "Its overlap with training", overlap),
    ]
    drawn = {title: {"CNN and XGBoost": one} for title, one in results.items() if len(one.rows)}
    return Report(tables, [papers.ABOUT_A, NOTE], {"confusion": confusions(drawn)})


def match(known: list[str], external: list[str]) -> list[str]:
    """The external class that each of the model's classes counts as."""
    by_key = {class_key(name): name for name in external}
    if by_key.keys() == set(map(class_key, known)):
        return [by_key[class_key(name)] for name in known]
    by_health = {sounds_healthy(name): name for name in external}
    if not len(external) == len(by_health) == len(set(map(sounds_healthy, known))) == 2:
        raise UserError(
            f"--external has the classes {', '.join(external)}. It needs those of the data "
            f"({', '.join(known)}), or two for tumour against none, where one class of each "
            "collection is named like 'no' or 'notumor'."
        )
    return [by_health[sounds_healthy(name)] for name in known]


if __name__ == "__main__":
    raise SystemExit(main(experiment, FLAGS))
