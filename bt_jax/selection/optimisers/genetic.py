"""A genetic algorithm: tournaments of two, uniform crossover, bit flips, and the best survive."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from bt_jax.selection.optimisers.interface import Costs, Masks, Optimiser


class Population(NamedTuple):
    """Sorted, best first."""

    members: Masks
    costs: Costs


def _init(masks: Masks, costs: Costs) -> Population:
    order = jnp.argsort(costs)
    return Population(members=masks[order], costs=costs[order])


def _ask(key: Array, population: Population, progress: Array) -> tuple[Masks, Population]:
    size, n_features = population.members.shape
    tournament_key, gene_key = jax.random.split(key)
    winners = jax.random.randint(tournament_key, (2, size, 2), 0, size).min(axis=-1)
    mothers, fathers = population.members[winners]
    crossover, mutation = jax.random.uniform(gene_key, (2, size, n_features))
    children = jnp.where(crossover < 0.5, mothers, fathers)
    return children ^ (mutation < 1 / n_features), population


def _tell(population: Population, masks: Masks, costs: Costs) -> Population:
    pool = _init(
        jnp.concatenate([masks, population.members]), jnp.concatenate([costs, population.costs])
    )
    return Population(members=pool.members[: len(masks)], costs=pool.costs[: len(masks)])


genetic_algorithm = Optimiser(init=_init, ask=_ask, tell=_tell)
