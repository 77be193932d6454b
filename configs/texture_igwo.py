"""Paper B: texture features chosen by a grey wolf optimiser, a weighted vote, and LIME.

    python -m bt_jax.main --config=configs/texture_igwo.py [--config.data.path=PATH]

The paper describes two systems: `:paper` is that of its section 4, and `:paper_section3` the other.
The plain config keeps the method, with settings chosen on validation rows. See docs/results.md.
"""

from ml_collections import ConfigDict

from bt_jax.core.errors import UserError
from bt_jax.pipeline.defaults import base_config


def get_config(variant: str = "") -> ConfigDict:
    config = base_config()
    config.extractors = "texture"
    config.selection.name = "igwo"
    config.classifier.members = "xgboost,ann,svm"
    config.grids.svm.update(kernel=("rbf",), C=(1.0, 10.0))
    config.grids.xgboost.update(n_estimators=(50, 100), learning_rate=(0.01, 0.1), max_depth=(3,))
    if not variant:
        return config

    config.data.test_fraction = 0.3
    config.trust.conformal_groups = 0  # The paper trains on all that it does not test on.
    config.selection.update(keep_fraction=0.5, transfer="sigmoid", balance=False)
    config.grids.ann.update(learning_rate=(1e-3,), epochs=(20,), batch_size=(32,))
    if variant == "paper":
        config.selection.update(filter="mutual_information", fitness="knn", per_family=False)
        config.classifier.members = "xgboost,ann"
    elif variant == "paper_section3":
        config.selection.update(filter="information_gain", fitness="nb", per_family=True)
        config.classifier.members = "knn,random_forest,naive_bayes,xgboost"
        config.grids.knn.n_neighbors = (5,)
        config.grids.random_forest.n_estimators = (100,)
        config.grids.naive_bayes.var_smoothing = (1e-9,)
    else:
        raise UserError(
            f"texture_igwo has no variant {variant!r}. It has :paper and :paper_section3."
        )
    return config
