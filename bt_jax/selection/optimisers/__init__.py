"""The optimisers that ship with the package."""

from bt_jax.selection.optimisers.baseline import random_search
from bt_jax.selection.optimisers.genetic import genetic_algorithm
from bt_jax.selection.optimisers.grey_wolf import gwo
from bt_jax.selection.optimisers.particle_swarm import pso

OPTIMISERS = {"gwo": gwo(), "pso": pso, "genetic": genetic_algorithm, "random": random_search}
