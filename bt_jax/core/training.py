"""The one training loop, for any NNX network and objective."""

import functools
import logging
import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array

from bt_jax.core import devices
from bt_jax.core.checkpoints import Checkpoints
from bt_jax.core.errors import UserError
from bt_jax.core.feeds import Chunk, Feed
from bt_jax.core.optimisers import OPTIMISERS, Optimiser
from bt_jax.core.progress import progress

log = logging.getLogger(__name__)

History = list[dict[str, float]]  # One entry for each epoch.
_TINY_STATE = 2**16  # Values. So small a network trains in less time than it compiles.


@dataclass(frozen=True)
class Recipe:
    epochs: int
    learning_rate: float = 1e-3
    schedule: str = "constant"
    weight_decay: float = 0.0
    label_smoothing: float = 0.0
    optimiser: str = "adamw"

    def rates(self, steps_per_epoch: int) -> np.ndarray:
        """The learning rate at each step of each epoch."""
        elapsed = (np.arange(self.epochs * steps_per_epoch) + 0.5) / (self.epochs * steps_per_epoch)
        rates = self.learning_rate * SCHEDULES[self.schedule](elapsed)
        return rates.reshape(self.epochs, -1).astype(np.float32)


SCHEDULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "constant": np.ones_like,
    "one_cycle": lambda elapsed: np.interp(elapsed, [0, 0.15, 1], [0, 1, 0]),
}


# From a network, a batch, a key and the label smoothing, each image's loss and whether it is right.
Objective = Callable[[Any, Chunk, Array, float], tuple[Array, Array]]


def cross_entropy(network: Any, batch: Chunk, key: Array, smoothing: float) -> tuple[Array, Array]:
    return score_logits(network(batch.inputs, key), batch.labels, smoothing)


def score_logits(logits: Array, labels: Any, smoothing: float) -> tuple[Array, Array]:
    targets = optax.smooth_labels(jax.nn.one_hot(labels, logits.shape[1]), smoothing)
    return optax.softmax_cross_entropy(logits, targets), logits.argmax(1) == labels


class State(NamedTuple):
    parameters: Any
    statistics: Any  # What a network keeps besides parameters, such as batch norm's averages.
    optimiser: Any


@dataclass(frozen=True)
class Step:
    """One update. It gives the new state, and the batch's summed loss, hits and weight."""

    graph: nnx.GraphDef
    objective: Objective
    optimiser: Optimiser
    decay: float
    smoothing: float

    def __call__(self, state: State, batch: Chunk, rate: Array, key: Array) -> tuple[State, Array]:
        def mean_loss(parameters: Any) -> tuple[Array, tuple[Any, Array]]:
            network = nnx.merge(self.graph, parameters, state.statistics, copy=True)
            figures = self.objective(network, batch, key, self.smoothing)
            total = (jnp.stack([*figures, jnp.ones(len(batch.labels))]) * batch.weights).sum(1)
            return total[0] / total[2], (nnx.state(network, nnx.Not(nnx.Param)), total)

        gradients, (statistics, total) = jax.grad(mean_loss, has_aux=True)(state.parameters)
        updates, moments = self.optimiser(rate, self.decay).update(
            gradients, state.optimiser, state.parameters
        )
        state = State(optax.apply_updates(state.parameters, updates), statistics, moments)
        return jax.lax.with_sharding_constraint(state, devices.placement(state)), total


def first_step(network: nnx.Module, objective: Objective, recipe: Recipe) -> tuple[Step, State]:
    graph, parameters, statistics = nnx.split(network, nnx.Param, ...)  # type: ignore[misc]
    optimiser = OPTIMISERS[recipe.optimiser]
    # All optimisers start from zeros, which JAX would compile anew for each shape.
    shapes = jax.eval_shape(optimiser(0.0, 0.0).init, parameters)
    moments = jax.tree.map(lambda array: np.zeros(array.shape, array.dtype), shapes)
    step = Step(graph, objective, optimiser, recipe.weight_decay, recipe.label_smoothing)
    return step, State(parameters, statistics, moments)


def train(
    network: nnx.Module,
    feed: Feed,
    recipe: Recipe,
    seed: int,
    *,
    objective: Objective = cross_entropy,
    validate: Callable[[], dict[str, float]] = dict,
    report: Callable[[History], None] = lambda history: None,
    checkpoints: Checkpoints | None = None,
) -> History:
    """Trains `network` in place, from the last checkpoint if there is one.

    `validate` is called after each epoch, and what it returns joins the history. `report` is
    called once the epoch is safely stored.
    """
    step, state = first_step(network, objective, recipe)
    history: History = []
    if checkpoints:
        state, history = checkpoints.restore(state)
        if history:
            log.info("Resuming after epoch %d of %d", len(history), recipe.epochs)
    state = jax.device_put(state, devices.placement(state))
    resident = jax.device_put(feed.resident, devices.sharded(None))
    run_chunk = _compile(step, feed.prepare, devices.count_values(state) < _TINY_STATE)
    rates = recipe.rates(feed.steps_per_epoch)

    for epoch in range(len(history), recipe.epochs):
        totals: list[Array] = []
        done, start = 0, time.perf_counter()
        bar = progress(None, f"Epoch {epoch + 1}/{recipe.epochs}", total=len(rates[0]), unit="step")
        with bar:
            for chunk in feed.epoch(epoch):
                steps = int(chunk.weights.any(1).sum())
                place = np.array([seed, epoch * feed.steps_per_epoch + done, steps], np.uint32)
                chunk_rates = np.resize(rates[epoch, done:], len(chunk.labels))
                chunk = jax.device_put(chunk, devices.sharded(1))
                jax.block_until_ready(totals[-1:])  # Or chunks would pile up in memory.
                state, total = run_chunk(state, resident, chunk, chunk_rates, place)
                totals.append(total)
                done += steps
                bar.update(steps)
            loss, correct, seen = np.sum(jax.device_get(totals), axis=0).tolist()
        seconds = time.perf_counter() - start
        nnx.update(network, state.parameters, state.statistics)
        with checkpoints.saving(state, history) if checkpoints else nullcontext():
            history.append(
                {"loss": loss / seen, "accuracy": correct / seen, **validate(), "seconds": seconds}
            )
            if not all(map(math.isfinite, history[-1].values())):
                raise UserError(
                    f"The loss became NaN or infinite in epoch {epoch + 1}. "
                    f"Lower the learning rate, which is {recipe.learning_rate:g}."
                )
        report(history)
    nnx.update(network, state.parameters, state.statistics)
    return history


@functools.lru_cache(maxsize=8)
def _compile(
    step: Step, prepare: Callable[..., Array], brief: bool = False
) -> Callable[..., tuple[State, Array]]:
    """Rates and step counts are arguments, so runs of any length share the compiled code."""

    def run_chunk(
        state: State, resident: Any, chunk: Chunk, rates: Array, place: Array
    ) -> tuple[State, Array]:
        seed, steps_before, steps = place

        def advance(i: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
            batch = jax.tree.map(lambda array: array[i], chunk)
            batch = batch._replace(inputs=prepare(resident, batch.inputs))
            key = jax.random.fold_in(jax.random.key(seed), steps_before + i)
            state, total = step(carry[0], batch, rates[i], key)
            return state, carry[1] + total

        state, total = jax.lax.fori_loop(jnp.uint32(0), steps, advance, (state, jnp.zeros(3)))
        # XLA may share out the loop's state in another way, and the next call would compile again.
        return jax.lax.with_sharding_constraint(state, devices.placement(state)), total

    return devices.jit(run_chunk, keep_barriers=True, brief=brief, loops=True, donate_argnums=0)
