"""Paper A, section 3.2.1: the CNN alone, and XGBoost on each of its taps."""

from experiments import papers
from experiments.command import main
from experiments.lab import Lab
from experiments.papers import beside, cell_of, gain_of
from experiments.tables import GAIN, Report, Table, claim


def experiment(lab: Lab) -> Report:
    results = papers.run_a(lab)
    config = papers.config_a(lab, "xgboost", tap="conv")
    for protocol, voters in papers.run_both(lab, "cnn-conv", config, "grouped").items():
        results[protocol]["conv"] = voters["xgboost"]
    rows = {
        "The CNN alone": beside(claim("97.80%"), results, cell_of, "softmax"),
        "XGBoost on the dense tap": beside(claim("98.73%"), results, cell_of, "xgboost"),
        "XGBoost on the convolutions": beside(claim(papers.ACCURACY_A), results, cell_of, "conv"),
        "Dense tap − CNN alone": beside(
            claim("+0.93", GAIN), results, gain_of, "xgboost", "softmax"
        ),
        "Convolutions − dense tap": beside(
            claim("+1.04", GAIN), results, gain_of, "conv", "xgboost"
        ),
    }
    screened = (
        f"Of the convolutions' values, XGBoost gets the {max(config.grids.xgboost.max_features):,} "
        "with the highest ANOVA F on the training rows (--config.grids.xgboost.max_features)."
    )
    return Report([Table("ablation", "Paper A's ablation", rows)], [papers.ABOUT_A, screened])


if __name__ == "__main__":
    raise SystemExit(main(experiment))
