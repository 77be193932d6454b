"""Starts a private Ray on this machine or joins a cluster, and shares out its CPUs and GPUs."""

import logging
import math
import os
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple
from unittest import mock
from urllib.parse import urlsplit

from bt_jax.core.errors import UserError
from bt_jax.core.extras import require

_OBJECT_STORE_BYTES = 100 << 20  # Trials exchange files. Ray would set aside 30% of the memory.
_SECRET = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}  # Ray reads it once.
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Or `uv run` would upload the folder, scans included.
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # The new one prints its tables even when asked for silence.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}
# Without this Ray swaps 127.0.0.1 for the machine's network address, which it finds by opening a
# socket to a public one.
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


class Share(NamedTuple):
    """What each trial gets."""

    cpus: int
    gpus: float


@contextmanager
def connection(address: str | None) -> Iterator[None]:
    """Ray, for the length of the block."""
    with ExitStack() as stack:
        if address is None:
            options = {"object_store_memory": _OBJECT_STORE_BYTES, "include_dashboard": False}
            stack.enter_context(private_nodes())
        else:
            options = {}
            is_loopback = _host(address) in ("127.0.0.1", "::1", "localhost")
            stack.enter_context(
                mock.patch.dict(os.environ, _QUIET | (_LOOPBACK if is_loopback else {}))
            )
        ray = require("ray", "sweep")
        stack.callback(ray.shutdown)
        try:
            ray.init(
                address or "local", logging_level=logging.CRITICAL, log_to_driver=False, **options
            )
        except ConnectionError as error:
            raise _unreachable(address, error) from None
        yield


@contextmanager
def private_nodes() -> Iterator[None]:
    """Nodes started in the block listen on loopback, need a secret, and contact nobody."""
    # Ray's sockets go here, and their paths must be short, which a user's TMPDIR may not be.
    parent = os.environ.get("RAY_TMPDIR", "/tmp")
    with (
        tempfile.TemporaryDirectory(prefix="ray-", dir=parent, ignore_cleanup_errors=True) as own,
        mock.patch.dict(os.environ, _QUIET | _LOOPBACK | _SECRET, RAY_TMPDIR=own),
    ):
        require("ray", "sweep")
        # Even with the dashboard and usage reports off, the API server asks three clouds' metadata
        # services where it is, and no setting stops it. Neither it nor the autoscaler's monitor is
        # needed. Should Ray rename any of these, the patch fails and nothing starts.
        with (
            mock.patch("ray._private.node.Node.start_api_server"),
            mock.patch("ray._private.node.Node.start_monitor"),
            # The same as _LOOPBACK, for a process that had imported Ray already.
            mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        ):
            yield


def share_out(
    nodes: list[dict[str, float]], n_trials: int, cpus: int | None, gpus: float | None
) -> Share:
    """Fills in what is None from the nodes' resources, so that they are used evenly."""
    if gpus is None:
        gpus = float(any(node.get("GPU") for node in nodes))
    able = [node for node in nodes if node.get("CPU") and node.get("GPU", 0) >= gpus]
    if cpus is None and able:
        if gpus:
            cpus = min(math.floor(node["CPU"] * gpus / node["GPU"]) for node in able)
        else:
            per_node = math.ceil(n_trials / len(able))
            cpus = min(math.floor(node["CPU"] / per_node) for node in able)
    return Share(max(cpus or 1, 1), gpus)


def _host(address: str) -> str | None:
    """The host of `address`, once it is known to answer. Ray itself would try for minutes."""
    if address == "auto":
        return None
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError("it is neither HOST:PORT nor auto")
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except (OSError, ValueError) as error:
        raise _unreachable(address, error) from None
    return parts.hostname


def _unreachable(address: str | None, error: Exception) -> UserError:
    cause = str(error).partition("\n")[0].rstrip(".")
    return UserError(
        f"--address={address}: cannot join a Ray cluster there ({cause}). Run this on one of the "
        "cluster's nodes, or leave the flag out to use this machine alone."
    )
