"""Paper A, table 9 and figures 9 to 11: pretrained networks against the CNN with XGBoost."""

from functools import partial

from matplotlib.figure import Figure

from bt_jax.core.errors import UserError
from bt_jax.nets.backbones.catalogue import ARCHITECTURES
from bt_jax.pipeline.config import names_in
from experiments import papers
from experiments.answers import confusions
from experiments.command import main
from experiments.lab import Lab
from experiments.papers import PAPER, ByProtocol, beside, cell_of
from experiments.tables import LOSS, Drawing, Report, Table, claim, not_run

CLAIMS = {  # Accuracy as in the paper's conclusions, and loss.
    "densenet121": ("98.33%", "0.036"),
    "resnet50": ("96.36%", "0.010"),
    "efficientnet_b5": ("97.49%", "0.090"),
    "vgg19": ("92.79%", "0.196"),
    "xception": ("98.18%", "0.086"),
    "inception_v3": ("98.51%", "0.048"),
    "mobilenet_v2": ("96.13%", "0.247"),
}
FLAGS = {"--networks": {"default": ",".join(CLAIMS), "help": "(%(default)s)"}}
PROPOSED = "CNN and XGBoost"


def experiment(lab: Lab) -> Report:
    names = names_in(lab.flags.networks)
    if not names or not set(names) <= ARCHITECTURES.keys():
        raise UserError(f"--networks takes some of {', '.join(ARCHITECTURES)}, with commas.")
    configs = {name: papers.config_baseline(lab, name) for name in names}
    results = papers.pick(papers.run_a(lab), {"xgboost": PROPOSED})
    claims: dict[str, tuple[str | None, str | None]] = {PROPOSED: (papers.ACCURACY_A, "0.005")}
    reasons = {}
    for name, config in configs.items():
        title = papers.title_baseline(config)
        claims[title] = CLAIMS.get(name, (None, None))
        try:
            for protocol, voters in papers.run_both(lab, name, config, "grouped").items():
                results[protocol][title] = voters["softmax"]
        except UserError as error:  # As when its weights cannot be fetched.
            reasons[title] = not_run(error)
    accuracy, loss = {}, {}
    for title, (right, lost) in claims.items():
        if title in reasons:
            accuracy[title] = {PAPER: claim(right)} | dict.fromkeys(results, reasons[title])
            loss[title] = accuracy[title] | {PAPER: claim(lost, LOSS)}
        else:
            accuracy[title] = beside(claim(right), results, cell_of, title)
            loss[title] = beside(claim(lost, LOSS), results, cell_of, title, "log_loss")
    tables = [
        Table("accuracy", "Paper A's table 9: accuracy", accuracy),
        Table("loss", "Paper A's table 9: test loss, before calibration", loss),
    ]
    frozen = (
        "A frozen network's softmax head is trained on features of images that are not augmented. "
        "--config.backbone.tuned=1 fine-tunes the whole network, which needs a GPU."
    )
    curves: Drawing = partial(draw_curves, results)
    drawings = {"confusion": confusions(results), "curves": curves}
    return Report(tables, [papers.ABOUT_A, frozen], drawings)


def draw_curves(results: ByProtocol, figure: Figure) -> None:
    figure.set_size_inches(12, 4 * len(results))
    grid = figure.subplots(len(results), 2, sharex=True, sharey="col")
    for panels, (protocol, models) in zip(grid, results.items(), strict=True):
        for panel, metric in zip(panels, ("accuracy", "loss"), strict=True):
            for i, (title, answers) in enumerate(models.items()):
                epochs = range(1, len(answers.history) + 1)
                label = "CNN, its own head" if title == PROPOSED else title
                for key, style in ((f"validation_{metric}", "-"), (metric, ":")):
                    curve = [epoch[key] for epoch in answers.history]
                    panel.plot(epochs, curve, f"C{i}{style}", label=label if style == "-" else None)
            panel.set(title=protocol, xlabel="Epoch")
            panel.set_ylabel(f"Validation {metric} (dotted: training)")
    lines, labels = grid[0, 0].get_legend_handles_labels()
    figure.legend(lines, labels, loc="outside right center", frameon=False)


if __name__ == "__main__":
    raise SystemExit(main(experiment, FLAGS))
