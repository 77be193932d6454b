"""Optimisers on the texture features at an equal budget, against random search and no selection."""

import numpy as np

from bt_jax.classifiers.neighbours import NearestNeighbours
from bt_jax.core.dealing import grouped_folds
from bt_jax.data.splits import Partition
from bt_jax.pipeline import parts
from bt_jax.pipeline.extractors.texture import TextureExtractor
from bt_jax.selection import Comparison, FeatureTable, compare_optimisers, gwo
from bt_jax.selection.comparison import Trials
from experiments import papers
from experiments.answers import Answers
from experiments.command import main
from experiments.lab import Arrays, Lab
from experiments.tables import Cell, Report, Table, estimate

FLAGS = {"--seeds": {"type": int, "default": 10, "help": "searches in each fold (%(default)s)"}}
RIVALS = {
    "Random search": "random",
    "Grey wolf, as printed": gwo("sigmoid"),
    "Grey wolf, centred": gwo("centred"),
    "Particle swarm": "pso",
    "Genetic": "genetic",
}
NOTE = (
    "The filter and the search run inside each outer fold by group, and KNN scores the subset on "
    "that fold. Accuracy's ranges are 95% intervals over groups, and the others run from the "
    "lowest seed to the highest. p is of Wilcoxon's test on cost against random search, paired by "
    "seed, with Holm's correction over all pairs."
)


def experiment(lab: Lab) -> Report:
    fixed = {"selection.optimiser": "gwo", "selection.transfer": "sigmoid"}  # RIVALS replace them.
    config, n_seeds = papers.config_b(lab, "paper", fixed), lab.flags.seeds
    study, extractor = lab.study(config), TextureExtractor(**config.texture)
    features = extractor.extract(study.decoded.pixels[extractor.view]).columns
    table = FeatureTable("texture", features, study.dataset.labels, study.groups.group)
    selector, n_folds = parts.selector(config, extractor.names), config.data.n_folds

    def search(name: str) -> Trials:
        def compute() -> Arrays:
            options = {"selector": selector, "n_seeds": n_seeds, "n_outer_folds": n_folds}
            rival = {name: RIVALS[name]}
            done = compare_optimisers(table, rival, classifier=NearestNeighbours(), **options)
            return vars(done.trials[table.name][name])

        return Trials(**lab.keep("optimisers", config, compute, name, n_seeds, n_folds))

    trials = {name: search(name) for name in RIVALS}
    # The folds of `compare_optimisers`, which gives no answers by row for intervals over groups.
    folds = grouped_folds(table.labels, table.groups, n_folds, selector.draw_seed())
    sides = [(np.flatnonzero(folds != i), np.flatnonzero(folds == i)) for i in np.unique(folds)]
    partitions = [Partition(train, train[:0], test) for train, test in sides] * n_seeds

    def test(supports: np.ndarray) -> Answers:
        answers = []
        for partition, support in zip(partitions, np.concatenate(supports), strict=True):
            chosen, labels = features[:, support], table.labels[partition.train]
            judge = NearestNeighbours().fit(chosen[partition.train], labels)
            answers.append(np.zeros((len(partition.test), len(study.dataset.classes))))
            answers[-1][:, judge.classes_] = judge.predict_proba(chosen[partition.test])
        return Answers.of(study, partitions, answers)

    spent = selector.n_wolves * np.arange(1, selector.n_iter + 2)
    comparison = Comparison({table.name: trials}, spent, settings={})
    p_values = {
        one["second"]: f"{one['p_holm']:.2g}"
        for one in comparison.tests()
        if (one["measure"], one["first"]) == ("cost", "Random search")
    }
    unselected = test(np.ones_like(trials["Random search"].supports))
    rows = {"No selection": {"Features": Cell(str(features.shape[1]))}}
    for name, one in trials.items():
        seeds, answers = one.by_seed(), test(one.supports)
        rows[name] = {
            "Features": over_seeds(seeds["size"], "Features", ".0f"),
            "Cost": over_seeds(seeds["cost"], "Cost", ".3f"),
            "p": Cell(p_values.get(name, "")),
            "Held-out accuracy": answers.cell(),
            "Less no selection": answers.gain_over(unselected),
        }
    rows["No selection"] |= {
        "Cost": Cell(""),
        "p": Cell(""),
        "Held-out accuracy": unselected.cell(),
    }
    title = f"Optimisers at {spent[-1]:,} evaluations, over {n_seeds} seeds and {len(sides)} folds"
    return Report([Table("optimisers", title, rows)], [NOTE], {"convergence": comparison.draw})


def over_seeds(values: np.ndarray, axis: str, form: str) -> Cell:
    return estimate(values.mean(), (values.min(), values.max()), axis, form)


if __name__ == "__main__":
    raise SystemExit(main(experiment, FLAGS))
