"""The optimisers that a config can name. Each is made from a learning rate and a weight decay."""

from collections.abc import Callable
from typing import Any

import jax
import optax
from jaxtyping import Array

from bt_jax.core.muon import muon


def _adamw(rate: float | Array, decay: float) -> optax.GradientTransformation:
    def is_kernel(parameters: Any) -> Any:
        return jax.tree.map(lambda parameter: parameter.ndim > 1, parameters)

    return optax.adamw(rate, eps=1e-7, weight_decay=decay, mask=is_kernel)  # Keras's epsilon.


def _muon_and_adamw(rate: float | Array, decay: float) -> optax.GradientTransformation:
    def is_convolution(parameters: Any) -> Any:
        return jax.tree.map(lambda parameter: parameter.ndim == 4, parameters)

    return optax.partition({True: muon(rate, decay), False: _adamw(rate, decay)}, is_convolution)


Optimiser = Callable[[float | Array, float], optax.GradientTransformation]
OPTIMISERS: dict[str, Optimiser] = {"adamw": _adamw, "muon": _muon_and_adamw}
