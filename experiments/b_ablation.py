"""Paper B, table 4: each family of features, all fused, IGWO, and the vote against its members."""

from experiments import papers
from experiments.command import main
from experiments.lab import Lab
from experiments.papers import VOTERS_B, ByProtocol, beside, cell_of, gain_of
from experiments.tables import Cell, Report, Table, claim

TITLES = {"glcm": "GLCM", "hog": "HOG", "lbp": "LBP", "tamura": "Tamura"}
FUSED, SELECTED = "Fused", "Fused, with IGWO"
# The paper's ablation has the vote of its section 3, and the selector of its section 4.
IGWO = {
    "selection.name": "igwo",
    "selection.filter": "mutual_information",
    "selection.fitness": "knn",
    "selection.per_family": "false",
}
NOTE = (
    "The paper's text gives no figures for this table, only directions. The vote is of KNN, a "
    "random forest, naive Bayes and XGBoost, and its members are shown with IGWO."
)


def experiment(lab: Lab) -> Report:
    everything = {"texture.families": ",".join(TITLES), "selection.name": "none"}
    variants = {
        **{title: everything | {"texture.families": family} for family, title in TITLES.items()},
        FUSED: everything,
        SELECTED: everything | IGWO,
    }
    results: ByProtocol = {}
    for title, fixed in variants.items():
        config = papers.config_b(lab, "paper_section3", fixed)
        for protocol, voters in papers.run_both(lab, "texture-ablation", config, "folds").items():
            results.setdefault(protocol, {})[title] = voters.pop("vote")
            if title == SELECTED:
                results[protocol] |= {VOTERS_B.get(name, name): voters[name] for name in voters}
    rows = list(results[papers.CLEAN])
    accuracy = {row: beside(claim(None), results, cell_of, row) for row in rows}
    pairs = [(FUSED, title) for title in TITLES.values()] + [(SELECTED, FUSED)]
    pairs += [(SELECTED, member) for member in rows if member not in variants]
    gains = {" − ".join(pair): beside(Cell("above 0"), results, gain_of, *pair) for pair in pairs}
    tables = [
        Table("ablation", "Paper B's table 4: accuracy", accuracy),
        Table("gains", "The differences that it reports, in points of accuracy", gains),
    ]
    return Report(tables, [papers.ABOUT_B, NOTE])


if __name__ == "__main__":
    raise SystemExit(main(experiment))
