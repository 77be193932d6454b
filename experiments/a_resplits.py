"""Paper A, table 7: how much each classifier's accuracy varies over ten 80/20 splits."""

import numpy as np
from ml_collections import ConfigDict
from scipy.stats import chi2

from bt_jax.classifiers.tuning import fit_on
from bt_jax.core.dealing import deal
from bt_jax.data.splits import Partition
from bt_jax.pipeline.fitting import Fit
from experiments import papers
from experiments.answers import Answers
from experiments.command import main
from experiments.lab import Arrays, Lab
from experiments.papers import AS_PUBLISHED, CLEAN, HEADS, beside, cell_of
from experiments.tables import Cell, Report, Table, claim, estimate, not_run

FLAGS = {"--retrain": {"action": "store_true", "help": "train a CNN for each split: 20 in all"}}
CLAIMS = dict(zip(HEADS, ("1.68", "1.50", "0.66", "1.67", "2.62", "1.65", "0.25"), strict=True))
SPREAD = "Standard deviation of accuracy, points"
REUSED = (
    "Each protocol reuses one CNN, and refits only the classifiers. Under the paper's, this leaks "
    "further: the CNN was trained on most of each test set. With no leakage, each test set is half "
    "of the groups that the CNN was not trained on. Those sets overlap, and the CNN's own "
    "variation is left out, so the spread is an underestimate. --retrain trains a CNN for each."
)
INTERVALS = "A deviation's interval is the chi-squared one, which takes splits as independent."


def experiment(lab: Lab) -> Report:
    config = papers.config_a(lab, **{"data.n_repeats": "10"})
    resplits = {AS_PUBLISHED: lab.partitions(AS_PUBLISHED, config, "published", afresh=True)}
    if lab.flags.retrain:
        resplits[CLEAN] = lab.partitions(CLEAN, config, "grouped", afresh=True)
        results = {title: lab.test("cnn", config, splits) for title, splits in resplits.items()}
    else:
        trained_on = {
            title: lab.partitions(f"{title}, the CNN", config, kind)[0]
            for title, kind in papers.kinds("grouped").items()
        }
        resplits[CLEAN] = halves_of_unseen(lab, config, trained_on[CLEAN])
        results = {
            title: refit(lab, config, trained_on[title], resplits[title]) for title in resplits
        }
    spreads = {
        HEADS[one]: beside(claim(CLAIMS[one], SPREAD), results, spread, one) for one in HEADS
    }
    means = {HEADS[one]: beside(claim(None), results, cell_of, one) for one in HEADS}
    over = f"over {config.data.n_repeats} splits"
    tables = [
        Table("spread", f"Paper A's table 7: standard deviation {over}, in points", spreads),
        Table("accuracy", f"Accuracy {over}", means),
    ]
    return Report(tables, [papers.ABOUT_A, INTERVALS, *[REUSED] * (not lab.flags.retrain)])


def halves_of_unseen(lab: Lab, config: ConfigDict, network: Partition) -> list[Partition]:
    """Splits whose test groups a network that was trained on this partition has never met."""
    study, rng = lab.study(config), np.random.default_rng(config.data.split_seed)
    labels, groups = study.dataset.labels, study.groups.group
    unseen = np.union1d(network.validation, network.test)
    partitions = []
    for _ in range(config.data.n_repeats):
        test = unseen[deal(labels[unseen], groups[unseen], [0.5, 0.5], rng) == 0]
        train = np.flatnonzero(~np.isin(groups, groups[test]))
        partitions.append(Partition(train=train, validation=train[:0], test=test))
    return partitions


def refit(
    lab: Lab, config: ConfigDict, network: Partition, resplits: list[Partition]
) -> dict[str, Answers]:
    study = lab.study(config)
    labels, groups = study.dataset.labels, study.groups.group

    def poll(fitted: Fit, _: Partition) -> Arrays:
        polls = {}
        for member in fitted.model.vote.members:
            # A grid's winner would have been chosen on rows that are now tested.
            settings = {name: values[0] for name, values in member.grid.items()}
            table = member.reads(fitted.table)
            for i, split in enumerate(resplits):
                rows = split.seen
                head = fit_on(member.estimator, settings, table, labels, groups, rows)
                polls[f"{member.name}-{i}"] = head.predict_proba(table[split.test])
        return polls

    polls = lab.measure("cnn-resplits", config, network, poll, list(map(vars, resplits)))
    return {
        head: Answers.of(study, resplits, [polls[f"{head}-{i}"] for i in range(len(resplits))])
        for head in HEADS
        if f"{head}-0" in polls
    }


def spread(voters: dict[str, Answers], head: str) -> Cell:
    if head not in voters:
        return cell_of(voters, head)
    answers = voters[head]
    right = answers.probabilities.argmax(1) == answers.labels
    accuracies = 100 * np.bincount(answers.splits, right) / np.bincount(answers.splits)
    if not (freedom := len(accuracies) - 1):
        return not_run("one split has no spread")
    deviation = accuracies.std(ddof=1)
    bounds = deviation * np.sqrt(freedom / chi2.ppf([0.975, 0.025], freedom))
    return estimate(deviation, bounds.tolist(), SPREAD, ".2f")


if __name__ == "__main__":
    raise SystemExit(main(experiment, FLAGS))
