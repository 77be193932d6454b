"""Paper B, table 3 and figures 5 to 7: each model against the votes of its sections 4 and 3."""

from bt_jax.data.class_names import sounds_healthy
from experiments import papers
from experiments.answers import confusions
from experiments.command import main
from experiments.lab import Lab
from experiments.papers import VOTERS_B, beside, cell_of, gain_of
from experiments.tables import Cell, Report, Table, claim

SYSTEMS = {"paper": "Section 4", "paper_section3": "Section 3"}
CLAIMS = {("paper", "xgboost"): "95.2%", ("paper", "ann"): "96.1%", ("paper", "vote"): "98.5%"}
GAINS = {("paper", "xgboost"): "+3.3", ("paper", "ann"): "+2.4"}
VOTE_CLAIMS = {"precision": "97.8%", "recall": "98.3%", "f1": "98.0%"}
NOTE = (
    "Only the figures in the paper's text are quoted. Its abstract has others than its section 4: "
    "98.8% accuracy, 97% precision, 97.5% recall and 97.2% F1."
)


def experiment(lab: Lab) -> Report:
    accuracy, gains, drawings, runs = {}, {}, {}, {}
    for variant, section in SYSTEMS.items():
        config = papers.config_b(lab, variant, {})
        results = runs[variant] = papers.run_both(lab, f"texture-{variant}", config, "folds")
        titles = {voter: VOTERS_B.get(voter, voter) for voter in results[papers.CLEAN]}
        for voter, title in titles.items():
            claimed = claim(CLAIMS.get((variant, voter)))
            accuracy[f"{section}: {title}"] = beside(claimed, results, cell_of, voter)
            if voter != "vote":
                gain = Cell(GAINS.get((variant, voter), "above 0"))
                gains[f"{section}: vote − {title}"] = beside(gain, results, gain_of, "vote", voter)
        drawings[f"confusion_{variant}"] = confusions(papers.pick(results, titles))
    tumours = [name for name in lab.study(config).dataset.classes if not sounds_healthy(name)]
    by_class = {
        f"{name}: {title}": beside(
            claim(VOTE_CLAIMS[metric]), runs["paper"], cell_of, "vote", metric, name
        )
        for name in tumours
        for metric, title in papers.METRICS.items()
    }
    tables = [
        Table("models", "Paper B's table 3: accuracy", accuracy),
        Table("vote", "The vote of section 4, on tumours", by_class),
        Table("gains", "Each vote against its members, in points of accuracy", gains),
    ]
    return Report(tables, [papers.ABOUT_B, NOTE], drawings)


if __name__ == "__main__":
    raise SystemExit(main(experiment))
