"""What an optimiser is: three pure functions over a state of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jaxtyping import Array, Bool, Float

Masks = Bool[Array, "candidate feature"]
Costs = Float[Array, " candidate"]


@dataclass(frozen=True)
class Optimiser:
    """A minimiser of subsets. Its state is any pytree of arrays that keeps its shapes and dtypes.

    Attributes:
        init: `(masks, costs) -> state`, from a random first generation and its costs.
        ask: `(key, state, progress) -> (masks, state)`, the next generation. `progress` is the
            share of the iterations already done, from 0 towards 1.
        tell: `(state, masks, costs) -> state`. These masks are the ones that were scored: the
            search trims a proposal that is over the cap, and gives an empty one a feature.
    """

    init: Callable[[Masks, Costs], Any]
    ask: Callable[[Array, Any, Array], tuple[Masks, Any]]
    tell: Callable[[Any, Masks, Costs], Any]
