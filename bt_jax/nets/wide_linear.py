"""Training a dense layer whose matrix is far larger than its batch, so moving it is the cost."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from bt_jax.core import devices
from bt_jax.core.affine import Affine


def wide_linear(layer: Affine, x: Float[Array, "image in"]) -> Float[Array, "image out"]:
    # Each device takes some inputs of every image, and so needs only its own rows of the matrix.
    if x.shape[1] % devices.mesh().size == 0:
        x = jax.lax.with_sharding_constraint(x, devices.sharded(1))
    return _product(x, layer.kernel[...]) + layer.bias[...]


@jax.custom_vjp
def _product(x: Array, kernel: Array) -> Array:
    return jnp.matmul(x, kernel, preferred_element_type=jnp.float32)


def _backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    # JAX's own rule makes the matrix's gradient transposed, and Adam then reads it across rows.
    x, kernel = saved
    return (kernel @ gradient.T).T.astype(x.dtype), x.T @ gradient


_product.defvjp(lambda x, kernel: (_product(x, kernel), (x, kernel)), _backward)
