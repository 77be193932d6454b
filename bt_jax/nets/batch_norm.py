"""Batch normalisation that ignores a batch's padding, and reads its input as seldom as it can."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

_EPSILON = 1e-5
_MOMENTUM = 0.9


class BatchNorm(nnx.Module):
    def __init__(self, channels: int) -> None:
        zeros, ones = np.zeros(channels, np.float32), np.ones(channels, np.float32)
        self.scale, self.bias = nnx.Param(ones), nnx.Param(zeros)
        self.mean, self.variance = nnx.BatchStat(zeros.copy()), nnx.BatchStat(ones.copy())

    def __call__(
        self, x: Float[Array, "image h w channel"], weights: Float[Array, " image"] | None
    ) -> Float[Array, "image h w channel"]:
        """Given each image's weight, it is in training, and uses the whole batch's statistics."""
        scale, bias = self.scale[...], self.bias[...]
        if weights is None:
            return _apply(x, scale, bias, self.mean[...], self.variance[...])
        shares = weights / (weights.sum() * x.shape[1] * x.shape[2])
        # `_normalise` accounts for how the statistics depend on x.
        mean, square = jax.lax.stop_gradient(_sums(x, x, shares))
        variance = jnp.maximum(square - mean**2, 0)
        self.mean.set_value(_MOMENTUM * self.mean[...] + (1 - _MOMENTUM) * mean)
        self.variance.set_value(_MOMENTUM * self.variance[...] + (1 - _MOMENTUM) * variance)
        return _normalise(x, scale, bias, mean, variance, shares)


def _apply(x: Array, scale: Array, bias: Array, mean: Array, variance: Array) -> Array:
    gain = scale * jax.lax.rsqrt(variance + _EPSILON)
    return x * gain + (bias - mean * gain)


def _sums(a: Array, b: Array, weights: Array) -> Float[Array, "2 channel"]:
    """Of `a` and of `a * b`, in one array, so that the devices meet once."""
    by_image = jnp.stack([a.sum((1, 2)), (a * b).sum((1, 2))], axis=1)
    return (by_image * weights[:, None, None]).sum(0)


@jax.custom_vjp
def _normalise(
    x: Array, scale: Array, bias: Array, mean: Array, variance: Array, shares: Array
) -> Array:
    return _apply(x, scale, bias, mean, variance)


def _backward(saved: tuple[Array, ...], gradient: Array) -> tuple[Array | None, ...]:
    x, scale, _, mean, variance, shares = saved
    inverse = jax.lax.rsqrt(variance + _EPSILON)
    to_bias, product = _sums(gradient, x, jnp.ones_like(shares))
    to_scale = (product - mean * to_bias) * inverse
    through_statistics = to_bias + (x - mean) * (inverse * to_scale)
    to_x = (gradient - shares[:, None, None, None] * through_statistics) * (scale * inverse)
    return to_x, to_scale, to_bias, None, None, None


_normalise.defvjp(lambda *arguments: (_apply(*arguments[:-1]), arguments), _backward)
