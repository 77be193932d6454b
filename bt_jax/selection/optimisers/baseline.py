"""Random search, the baseline: every bit of every candidate is a coin toss."""

import jax

from bt_jax.selection.optimisers.interface import Optimiser

# The state is the first generation, of which only the shape is read.
random_search = Optimiser(
    init=lambda masks, costs: masks,
    ask=lambda key, first, progress: (jax.random.bernoulli(key, shape=first.shape), first),
    tell=lambda first, masks, costs: first,
)
