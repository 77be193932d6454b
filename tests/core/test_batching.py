import pytest

from bt_jax.core.batching import batch_for


@pytest.mark.parametrize(
    ("side", "expected"), [(48, 256), (128, 256), (129, 128), (256, 64), (518, 8), (4096, 1)]
)
def test_larger_pictures_get_smaller_batches(side, expected):
    assert batch_for(side, 256) == expected
