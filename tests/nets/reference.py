"""Paper A's network in plain operations, with none of the tuned pieces."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from bt_jax.nets.dropout import draw_seeds, survivors


def plain_logits(network, images, key=None):
    seeds = None if key is None else draw_seeds(key, len(images), 5)

    def drop(x, layer, rate):
        return x if key is None else x * survivors(seeds[:, layer], x.shape[1:], rate) / (1 - rate)

    x = images[..., None] / 255
    # The masks are laid over the cells that reach the output, so the rest are cut off first.
    for layer, conv in enumerate(network.convs):
        side = (network.cells + 2) * 2 ** (2 - layer) - 2
        x = jax.lax.conv(
            x.transpose(0, 3, 1, 2), conv.kernel[...].transpose(3, 2, 0, 1), (1, 1), "VALID"
        )
        x = nnx.relu(x.transpose(0, 2, 3, 1) + conv.bias[...])
        x = nnx.max_pool(x, (2, 2), (2, 2))[:, :side, :side]
        x = drop(x, layer, network.conv_dropout)
    x = x.reshape(len(x), -1)
    for layer, dense in enumerate(network.denses[:2], 3):
        x = drop(nnx.relu(dense(x)), layer, network.dense_dropout)
    return network.denses[2](x)


def logits_and_gradients(forward, network, images, key):
    graph, weights = nnx.split(network)

    def loss(weights):
        logits = forward(nnx.merge(graph, weights), images, key)
        return -jax.nn.log_softmax(logits)[:, 0].mean(), logits

    with jax.default_matmul_precision("highest"):
        gradients, logits = jax.jit(jax.grad(loss, has_aux=True))(weights)
    return logits, jax.tree.leaves(gradients)


def with_biases(network):
    """Biases start at 0, where a mistake in handling them would not show."""
    rng = np.random.default_rng(0)
    for layer in [*network.convs, *network.denses]:
        layer.bias = nnx.Param(jnp.float32(rng.normal(0, 0.03, layer.bias.shape)))
    return network


def relative_error(actual, expected):
    return np.linalg.norm(np.float64(actual) - expected) / np.linalg.norm(expected)
