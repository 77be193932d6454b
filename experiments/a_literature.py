"""Paper A, table 10: the published studies that it compares itself with, as it cites them."""

from experiments import papers
from experiments.command import main
from experiments.lab import Lab
from experiments.papers import PAPER, beside, cell_of
from experiments.tables import Report, Table, claim, not_run

CITED = {  # By paper A's reference number.
    "SVM, several classes (reference 36)": "96.67%",
    "InceptionV3, several classes (34)": "97.12%",
    "DenseNet121, two classes (37)": "97.86%",
    "CNN, two classes (38)": "98.82%",
    "CNN, two classes (39)": "98.50%",
    "VGG16 with LRP, two classes (40)": "97.33%",
    "NeroNet19 with LIME, several classes (41)": "99.30%",
    "CNN, two classes (42)": "98.66%",
    "EfficientNetB0 with Grad-CAM, several classes (43)": "98.72%",
}
NOTE = "The cited studies have their own data and splits, so the rows cannot be ranked."


def experiment(lab: Lab) -> Report:
    results = papers.run_a(lab)
    cited = dict.fromkeys(results, not_run("a cited figure"))
    rows = {study: {PAPER: claim(accuracy), **cited} for study, accuracy in CITED.items()}
    rows["Paper A"] = beside(claim(papers.ACCURACY_A), results, cell_of, "xgboost")
    return Report([Table("literature", "Paper A's table 10", rows)], [papers.ABOUT_A, NOTE])


if __name__ == "__main__":
    raise SystemExit(main(experiment))
