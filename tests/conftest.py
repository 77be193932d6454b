import os
from pathlib import Path

import pytest

from bt_jax.core import devices

devices.claim_devices()  # As the commands do, so that tests take the same paths.


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and devices.platform() != "gpu":
        pytest.skip("no GPU")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["BT_JAX_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of public collections that docs/architecture.md describes."""
    if not (folder := os.environ.get("BT_JAX_DATA")):
        pytest.skip("no real data: set BT_JAX_DATA")
    return Path(folder).resolve()
