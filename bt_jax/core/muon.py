"""Muon (Jordan et al., 2024): momentum, with each kernel's step brought near to orthogonal.

Adam's steps for a kernel lie mostly along a few directions. Lifting the others lets a small CNN
learn in far fewer epochs.
"""

import functools

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

MOMENTUM = 0.9
ROUNDS = 3
COEFFICIENTS = (3.4445, -4.775, 2.0315)  # Of the quintic that each round applies.
RATE_OVER_ADAMS = 15  # An orthogonal matrix has small entries, where Adam's are near 1.


def muon(rate: float | Array, decay: float) -> optax.GradientTransformation:
    """`rate` and `decay` are AdamW's, and shrink a weight by as much as they do there."""
    return optax.chain(
        optax.trace(MOMENTUM, nesterov=True),
        optax.stateless_with_tree_map(lambda step, _: RATE_OVER_ADAMS * orthogonalise(step)),
        optax.add_decayed_weights(decay),
        optax.scale_by_learning_rate(rate),
    )


@jax.default_matmul_precision("highest")
def orthogonalise(kernel: Float[Array, "*inputs output"]) -> Float[Array, "*inputs output"]:
    """Newton-Schulz rounds on the small Gram matrix. Optax's use the whole kernel in each."""
    matrix = kernel.reshape(-1, kernel.shape[-1])
    is_tall = len(matrix) >= matrix.shape[1]
    gram = matrix.T @ matrix if is_tall else matrix @ matrix.T
    energy = jnp.trace(gram) + 1e-14
    gram, identity = gram / energy, jnp.eye(len(gram))
    factors = []
    for _ in range(ROUNDS):
        a, b, c = COEFFICIENTS
        factor = a * identity + b * gram + c * (gram @ gram)
        factors.append(factor)
        gram = factor @ gram @ factor
    total = functools.reduce(jnp.matmul, factors[1:], factors[0] * jax.lax.rsqrt(energy))
    return (matrix @ total if is_tall else total @ matrix).reshape(kernel.shape)
