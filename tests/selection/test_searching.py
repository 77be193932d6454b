from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.datasets import make_classification

from bt_jax.core.errors import UserError
from bt_jax.selection import Fitness, Objective, Problem, gwo, knn, nb, search
from bt_jax.selection.optimisers import OPTIMISERS

# Unshuffled, so the first eight columns are the informative ones.
TABLE, LABELS = make_classification(
    120, 60, n_informative=8, n_redundant=0, n_clusters_per_class=1, shuffle=False, random_state=0
)
PROBLEM = Problem.from_table(TABLE, LABELS, np.arange(120) % 5)


@pytest.mark.parametrize(
    ("fitness", "names"), [(knn, ["gwo"]), (nb, ["gwo", "pso", "genetic"])], ids=["knn", "nb"]
)
def test_searches_clearly_beat_random_search_on_planted_features(fitness, names):
    objective = Objective(fitness, PROBLEM)
    baseline = search(OPTIMISERS["random"], objective, range(20)).best_costs
    for name in names:
        result = search(OPTIMISERS[name], objective, range(20))
        np.testing.assert_array_equal(result.best_costs[:, 0], baseline[:, 0])
        assert (result.best_costs[:, -1] < baseline[:, -1]).sum() >= 19
        assert result.best_costs[:, -1].mean() < 0.7 * baseline[:, -1].mean()
        assert result.masks[:, :8].mean() > 1.4 * result.masks[:, 8:].mean()


def test_a_seed_gives_the_same_alone_in_a_batch_and_from_python():
    objective = Objective(nb, PROBLEM)
    batch = search(gwo(), objective, range(20))
    alone = search(gwo(), Objective(replace(nb, compiled=False), PROBLEM), [7])
    np.testing.assert_array_equal(alone.masks[0], batch.masks[7])
    np.testing.assert_allclose(alone.best_costs[0], batch.best_costs[7], atol=1e-7)
    assert len(np.unique(batch.masks, axis=0)) == 20


@pytest.mark.parametrize("name", OPTIMISERS)
def test_budget_cap_and_history_agree_with_what_was_scored(quick_compilation, name):
    scored = []

    def errors(masks, problem):
        scored.append(masks)
        return 1 - masks[:, ::2].mean(axis=1)

    objective = Objective(Fitness(errors, compiled=False), PROBLEM, max_size=9)
    result = search(OPTIMISERS[name], objective, [0], n_candidates=5, n_iter=6)
    masks = np.array(scored)
    assert masks.shape == (7, 5, 60)
    assert masks.sum(axis=2).max() == 9
    costs = 0.99 * (1 - masks[..., ::2].mean(axis=2)) + 0.01 * masks.mean(axis=2)
    np.testing.assert_allclose(result.mean_costs[0], costs.mean(axis=1), 1e-6)
    np.testing.assert_allclose(result.best_costs[0], np.minimum.accumulate(costs.min(axis=1)), 1e-6)
    np.testing.assert_array_equal(result.masks[0], masks.reshape(-1, 60)[costs.argmin()])


def test_an_empty_subset_never_wins():
    nothing = replace(OPTIMISERS["random"], ask=lambda key, state, _: (state & False, state))
    objective = Objective(Fitness(lambda masks, _: masks.mean(axis=1)), PROBLEM)
    assert search(nothing, objective, [0], n_iter=2).masks.sum() == 1


@pytest.mark.parametrize(
    ("errors", "message"),
    [(lambda masks, _: masks[:, 0] * jnp.float32(np.nan), "NaN"), (lambda m, _: m, "one number")],
)
def test_a_faulty_fitness_is_named(quick_compilation, errors, message):
    with pytest.raises(UserError, match=message):
        search(gwo(), Objective(Fitness(errors), PROBLEM), [0], n_iter=1)


@pytest.mark.parametrize("fitness", [knn, nb], ids=["knn", "nb"])
def test_nearby_row_counts_compile_once(quick_compilation, fitness):
    traces = []

    def errors(masks, prepared):
        traces.append(masks.shape)
        return masks.mean(axis=1)

    counting = replace(fitness, errors=errors)
    for n_rows in (114, 117, 120):
        problem = Problem.from_table(TABLE[:n_rows], LABELS[:n_rows], np.arange(n_rows) % 5)
        search(gwo(), Objective(counting, problem), [n_rows], n_iter=1)
    assert len(traces) == 1
