"""Compares the transfer functions and optimisers. Usage: compare.py FOLDER"""

import sys
from pathlib import Path

from sklearn.datasets import load_breast_cancer, load_digits, make_classification

from bt_jax.selection import FeatureTable, IGWOSelector, compare_optimisers, gwo

planted = make_classification(
    220, 168, n_informative=10, n_redundant=0, n_clusters_per_class=1, random_state=0
)
pixels, digits = load_digits(return_X_y=True)
comparison = compare_optimisers(
    [
        FeatureTable("planted", *planted),
        FeatureTable("breast cancer", *load_breast_cancer(return_X_y=True)),
        FeatureTable("digits", pixels[:300], digits[:300]),
    ],
    {
        **{f"gwo {name}": gwo(name) for name in ("centred", "v_shaped", "sigmoid")},
        **{name: name for name in ("pso", "genetic", "random")},
    },
    selector=IGWOSelector(fitness="nb"),
    n_seeds=20,
    output=Path(sys.argv[1]),
)
for row in comparison.summary():
    print("{table:14} {optimiser:13} {cost:.4f} {accuracy:.3f} {size:5.1f}".format(**row))
