import jax
import pytest


@pytest.fixture
def quick_compilation():
    """For tests that compile many tiny programs, and run each for a moment."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)
