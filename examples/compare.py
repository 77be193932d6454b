"""Compares the transfer functions and optimisers. Usage: compare.py FITNESS FOLDER"""

import sys

from sklearn.datasets import load_breast_cancer, load_digits, make_classification

from bt_jax.selection import FeatureTable, IGWOSelector, compare_optimisers, gwo

planted = make_classification(
    220, 168, n_informative=10, n_redundant=0, n_clusters_per_class=1, random_state=0
)
pixels, digits = load_digits(return_X_y=True)
cells, diagnoses = load_breast_cancer(return_X_y=True)
comparison = compare_optimisers(
    [
        FeatureTable("planted", *planted),
        FeatureTable("breast cancer", cells[:220], diagnoses[:220]),
        FeatureTable("digits", pixels[:220], digits[:220]),
    ],
    {
        **{f"gwo {name}": gwo(name) for name in ("centred", "v_shaped", "sigmoid")},
        **{name: name for name in ("pso", "genetic", "random")},
    },
    selector=IGWOSelector(fitness=sys.argv[1]),
    n_seeds=20,
    output=sys.argv[2],
)
for row in comparison.summary():
    print("{table:14} {optimiser:13} {cost:.4f} {accuracy:.3f} {size:5.1f}".format(**row))
