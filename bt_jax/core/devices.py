"""Which devices compute, and how work is spread over them."""

import contextlib
import contextvars
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import joblib
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

BATCH_AXIS = "batch"
MOST_CPU_DEVICES = 16  # Beyond this, a batch of 32 leaves each too little to do.
_LARGE_ARRAY = 1 << 20
_ONE_CUDA_GRAPH = {
    "xla_gpu_enable_command_buffer": (
        "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,CONVOLUTION,DYNAMIC_SLICE_FUSION,WHILE,CONDITIONAL"
    ),
    "xla_gpu_graph_min_graph_size": 1,
}
_LOWERED = "/jax/core/compile/jaxpr_to_mlir_module_duration"

_most_devices: contextvars.ContextVar[int | None] = contextvars.ContextVar("devices", default=None)


def claim_devices() -> None:
    """Makes each CPU core a device, and leaves room on a GPU for XGBoost.

    A core that takes whole images keeps them in its own cache, which is much faster than
    splitting every operation over all cores. This has no effect once JAX has started, and yields
    to the user's own settings.
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    chosen = "host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if not chosen and jax.config.values["jax_num_cpu_devices"] < 1:
        power_of_two = 1 << (joblib.cpu_count().bit_length() - 1)
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", min(power_of_two, MOST_CPU_DEVICES))


def mesh() -> Mesh:
    return _mesh_of(_most_devices.get())


@functools.cache
def _mesh_of(most: int | None) -> Mesh:
    claim_devices()
    return Mesh(np.array(jax.local_devices()[:most]), (BATCH_AXIS,))


@contextlib.contextmanager
def on_one_device() -> Iterator[None]:
    """For steps so short that devices would spend longer meeting than working."""
    token = _most_devices.set(1)
    try:
        yield
    finally:
        _most_devices.reset(token)


def platform() -> str:
    return mesh().devices[0].platform


def describe() -> str:
    device = mesh().devices[0]
    return "cpu" if device.platform == "cpu" else f"{mesh().size} × {device.device_kind}"


def sharded(axis: int | None) -> NamedSharding:
    """Splits `axis` over the devices, or with None gives each a copy."""
    names = [] if axis is None else [None] * axis + [BATCH_AXIS]
    return NamedSharding(mesh(), PartitionSpec(*names))


def placement(weights: Any) -> Any:
    """Where each array goes. Devices share out a large one, so its gradient is never copied."""

    def place(array: jax.Array) -> NamedSharding:
        is_large = array.size >= _LARGE_ARRAY and len(array) % mesh().size == 0
        return sharded(0 if is_large else None)

    return jax.tree.map(place, weights)


def padded_size(n: int) -> int:
    """The smallest batch that holds `n` images and divides evenly among the devices."""
    return -(-n // mesh().size) * mesh().size


def jit(
    function: Callable[..., Any],
    *,
    keep_barriers: bool = False,
    brief: bool = False,
    loops: bool = False,
    **options: Any,
) -> Callable[..., Any]:
    """`jax.jit`, for a function whose batch is spread over the devices.

    One that `loops` over short steps becomes a single CUDA graph. By default, XLA would launch
    each convolution by itself, and ask the host after each step whether to go on.
    """
    if platform() == "cpu":
        tuning = cpu_tuning(
            cores_are_busy=mesh().size > 1, keep_barriers=keep_barriers, brief=brief
        )
        if "donate_argnums" in options:  # A closer look finds more that can be updated in place.
            tuning["xla_cpu_copy_insertion_use_region_analysis"] = True
        options["compiler_options"] = tuning
    elif loops:
        options["compiler_options"] = _ONE_CUDA_GRAPH
    return jax.jit(function, **options)


@contextlib.contextmanager
def when_xla_compiles(start: Callable[[], object]) -> Iterator[None]:
    """Calls `start` as XLA first begins to compile in this block, if it does.

    XLA leaves the interpreter free. Work begun any sooner would hold up the tracing before it.
    """
    waiting = [start]

    def listen(event: str, duration_secs: float, **details: Any) -> None:
        if event == _LOWERED and waiting:
            waiting.pop()()

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def count_values(tree: Any) -> int:
    return sum(np.size(leaf) for leaf in jax.tree.leaves(tree))


def cpu_tuning(
    *, cores_are_busy: bool, keep_barriers: bool = False, brief: bool = False
) -> dict[str, Any]:
    """XLA's options, with AVX-512 where there is any.

    Splitting operations over cores that have work of their own only costs. XLA drops optimisation
    barriers before it fuses loops, unless they are kept. `brief` work takes less time to run than
    to compile, so it is compiled in half the time, and runs up to a quarter slower.
    """
    passes = {
        "cse_barrier_expander": keep_barriers,
        "cpu-parallel-task-assigner": cores_are_busy or brief,
    }
    tuning: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
    if skipped := ",".join(name for name, skip in passes.items() if skip):
        tuning["xla_disable_hlo_passes"] = skipped
    if brief:
        tuning["xla_cpu_parallel_codegen_split_count"] = 2  # Each part has a fixed cost.
        tuning["xla_backend_optimization_level"] = 1
    return tuning


def map_images(function: Callable[..., Any], shared: Any, batch: Any) -> Any:
    """Calls `function(shared, image)` on one image after another, on each device's share."""

    def own_share(shared: Any, batch: Any) -> Any:
        return jax.lax.map(functools.partial(function, shared), batch)

    return map_shares(own_share, shared, batch)


def map_new_images(function: Callable[..., Any], shared: Any, batch: jax.Array) -> jax.Array:
    """`map_images`, where a repeat of the image before costs nothing. Padding is such repeats."""

    def own_share(shared: Any, share: jax.Array) -> jax.Array:
        def advance(last: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[Any, Any]:
            is_new, image = step
            result = jax.lax.cond(is_new, lambda: function(shared, image), lambda: last)
            return result, result

        differs = (share[1:] != share[:-1]).any(range(1, share.ndim))
        nothing = jnp.zeros_like(jax.eval_shape(function, shared, share[0]))
        return jax.lax.scan(advance, nothing, (jnp.append(True, differs), share))[1]

    return map_shares(own_share, shared, batch)


def map_shares(function: Callable[..., Any], shared: Any, batch: Any) -> Any:
    """Calls `function(shared, share)` on each device's share of `batch`."""
    if len(jax.tree.leaves(batch)[0]) % mesh().size:
        return function(shared, batch)
    split = PartitionSpec(BATCH_AXIS)
    return jax.shard_map(
        function, mesh=mesh(), in_specs=(PartitionSpec(), split), out_specs=split, check_vma=False
    )(shared, batch)
