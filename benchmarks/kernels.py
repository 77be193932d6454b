"""How far each compiled kernel is from this machine's measured limits.

A kernel's limit is the longer of two times: its arithmetic at the rate of a large matrix product,
and moving its inputs and outputs once at the rate of a large copy. The arithmetic is what it
really does, so Winograd's convolutions are not credited with the multiplications that they avoid.
"""

import functools
import inspect
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.extend.core import Jaxpr, jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr

from benchmarks.timing import Timing, measure
from bt_jax.core import devices
from bt_jax.core.feeds import Chunk
from bt_jax.core.training import Recipe, cross_entropy, first_step
from bt_jax.explain.gradcam import grad_cam
from bt_jax.nets.dinov2 import Dinov2
from bt_jax.nets.paper_cnn import HIDDEN, PaperCNN
from bt_jax.nets.residual_cnn import ResidualCNN, objective
from bt_jax.selection import Objective, Problem, knn, nb
from bt_jax.texture import compiling
from bt_jax.texture.families import FAMILIES, LEVELS
from bt_jax.texture.pixels import Settings

_REPEATS = 8  # Of a kernel that runs in a loop, so that mapping fresh memory is not what is timed.
_ELEMENTWISE = {
    *("add", "add_any", "sub", "mul", "div", "max", "min", "abs", "square", "sqrt", "rsqrt"),
    *("exp", "log", "erf", "atan2", "select_n", "eq", "ne", "lt", "le", "gt", "ge"),
    *("and", "or", "xor", "shift_left", "shift_right_logical"),
}

Kernel = tuple[Callable[[Any, Any], Any], Any, Any]  # A function and its two arguments.


def run(quick: bool) -> Iterator[Timing]:
    on_gpu, n_devices = devices.platform() == "gpu", devices.mesh().size
    side = 256 if quick else 8192 if on_gpu else 1024
    product, rates = functools.partial(jnp.matmul, preferred_element_type="float32"), {}
    for dtype in ("float32", "bfloat16"):
        rows = np.ones((n_devices * side, side), jnp.dtype(dtype))
        seconds, operations, _ = _time(_shared_out(lambda b, a: product(a, b), rows[:side], rows))
        rates[dtype] = operations.total() / seconds
        yield Timing(f"Peak, {dtype}", "XLA", seconds, note=f"{rates[dtype] / 1e9:,.0f} GFLOP/s")
    seconds, _, moved = _time(_shared_out(_churn, None, np.ones((n_devices, 32 * side**2), "f4")))
    bandwidth = 4 * _REPEATS * moved / seconds
    yield Timing("Peak, memory", "XLA", seconds, note=f"{bandwidth / 1e9:,.0f} GB/s")

    images = np.random.default_rng(0).integers(
        256, size=(256 if on_gpu else 32, 128, 128), dtype="u1"
    )
    kernels = itertools.chain(_paper_b(images), _networks(images))
    for work, kernel in itertools.islice(kernels, 1 if quick else None):
        seconds, operations, moved = _time(kernel)
        limits = {
            "arithmetic": sum(count / rates[dtype] for dtype, count in operations.items()),
            "memory": moved / bandwidth,
        }
        bound, rate = max(limits, key=limits.__getitem__), operations.total() / seconds / 1e9
        yield Timing(work, "bt_jax", seconds, note=f"{rate:,.0f} GFLOP/s")
        yield Timing(work, "the machine's limit", limits[bound], note=f"set by {bound}")


def _paper_b(images: np.ndarray) -> Iterator[tuple[str, Kernel]]:
    settings = Settings(LEVELS, dense=False)
    on_cpu = devices.platform() == "cpu"
    program = inspect.unwrap(compiling.count_one_by_one if on_cpu else compiling.describe)

    def describe(family: str, _: None, share: jax.Array) -> jax.Array:
        return program(share, family, settings)

    for name, family in zip(("GLCM", "HOG", "LBP", "Tamura"), FAMILIES, strict=True):
        yield name, _shared_out(functools.partial(describe, family), None, images)
    rng, rows = np.random.default_rng(0), np.arange(4570)
    problem = Problem.from_table(rng.random((len(rows), 84)), rows % 4, rows % 5)
    for name, fitness in (("KNN", knn), ("Naive Bayes", nb)):
        arguments = (rng.random((20, 84)) < 0.5, Objective(fitness, problem).prepared)
        yield f"{name} fitness, 4,570 rows", (fitness.errors, *arguments)


def _networks(images: np.ndarray) -> Iterator[tuple[str, Kernel]]:
    def of(network: nnx.Module, work: Callable[..., Any], x: np.ndarray) -> Kernel:
        graph, weights = nnx.split(network)
        weights = jax.device_put(weights, devices.sharded(None))
        batch = jax.device_put(x, devices.sharded(0))
        return lambda w, x: work(nnx.merge(graph, w), x), weights, batch

    def heat(network: PaperCNN, maps: jax.Array) -> jax.Array:
        nudged = functools.partial(network.nudged_head, maps, jnp.ones((len(maps), HIDDEN[0])))
        slopes = jnp.ones((len(maps), 4))
        return grad_cam(lambda nudge: nudged(nudge)["logits"], maps, slopes, average=False)

    paper, dinov2 = PaperCNN(4, seed=0), Dinov2(224, 384, 8, 6, "bfloat16")
    maps = np.ones((len(images), paper.cells, paper.cells, 128), np.float32)
    yield "Paper A's inference", of(paper, PaperCNN.__call__, images)
    yield "Grad-CAM through its dense layers", of(paper, heat, maps)
    yield f"Paper A's training, {_REPEATS} steps", _step(paper, cross_entropy, "adamw", images[:32])
    residual = ResidualCNN(4, seed=0)
    yield (
        f"The fast recipe, {_REPEATS} steps",
        _step(residual, objective, "muon", np.resize(images, (64, 128, 128))),
    )
    pictures = np.resize(images, (devices.padded_size(len(images) // 32), 224, 224))
    yield "DINOv2's tokens", of(dinov2, lambda net, x: net.advance(net.embed(x), 0, 8), pictures)


def _step(network: nnx.Module, objective: Any, optimiser: str, images: np.ndarray) -> Kernel:
    step, state = first_step(network, objective, Recipe(epochs=1, optimiser=optimiser))
    batch = Chunk(images, np.arange(len(images)) % 4, np.ones(len(images), np.float32))

    def steps(state: Any, batch: Chunk) -> Any:
        keys = jax.random.split(jax.random.key(0), _REPEATS)
        return jax.lax.scan(lambda now, key: step(now, batch, jnp.float32(1e-4), key), state, keys)

    state = jax.device_put(state, devices.placement(state))
    return steps, state, jax.device_put(batch, devices.sharded(0))


def _churn(_: None, x: jax.Array) -> jax.Array:
    return jax.lax.fori_loop(0, 4 * _REPEATS, lambda i, x: x + i, x)


def _shared_out(function: Callable[[Any, Any], Any], shared: Any, batch: np.ndarray) -> Kernel:
    shared, batch = jax.device_put((shared, batch), (devices.sharded(None), devices.sharded(0)))
    return functools.partial(devices.map_shares, function), shared, batch


def _time(kernel: Kernel) -> tuple[float, Counter[str], int]:
    """Its seconds, its operations in each precision, and the bytes that go in and come out."""
    function, *arguments = kernel
    compiled, arguments = devices.jit(function, keep_barriers=True), jax.device_put(arguments)
    seconds = measure("", "", lambda: compiled(*arguments), repeats=5).seconds
    moved = sum(leaf.nbytes for leaf in jax.tree.leaves((arguments, compiled(*arguments))))
    program = jax.make_jaxpr(function)(*arguments).jaxpr
    needed, _ = dce_jaxpr(program, [True] * len(program.outvars))
    return seconds or math.nan, count_operations(needed), moved


def count_operations(program: Jaxpr) -> Counter[str]:
    """XLA's own count takes each loop once, and leaves out the calls to its matrix library."""
    total: Counter[str] = Counter()
    for step in program.eqns:
        name, settings = step.primitive.name, step.params
        inputs: list[Any] = [variable.aval for variable in step.invars]
        outputs: list[Any] = [variable.aval for variable in step.outvars]
        if name == "dot_general":
            depth = math.prod(inputs[0].shape[axis] for axis in settings["dimension_numbers"][0][0])
            total[_precision(inputs[0])] += 2 * depth * outputs[0].size
        elif name == "conv_general_dilated":
            channels = inputs[1].shape[settings["dimension_numbers"].rhs_spec[0]]
            total[_precision(inputs[0])] += 2 * inputs[1].size // channels * outputs[0].size
        elif name in _ELEMENTWISE:
            total["float32"] += outputs[0].size
        elif name.startswith("reduce_"):
            total["float32"] += inputs[0].size
        elif inner := [count_operations(one) for one in jaxprs_in_params(settings)]:
            times = settings["mesh"].size if name == "shard_map" else settings.get("length", 1)
            middle = sorted(inner, key=Counter.total)[len(inner) // 2]  # Of a choice's branches.
            total.update({precision: times * count for precision, count in middle.items()})
    return total


def _precision(array: Any) -> str:
    return "bfloat16" if array.dtype == jnp.bfloat16 else "float32"
