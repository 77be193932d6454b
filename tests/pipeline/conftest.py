import pytest

from bt_jax.data.phantoms import write_phantoms
from tests.pipeline.settings import CNN, TEXTURE, train


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    return write_phantoms(tmp_path_factory.mktemp("data"), 320, size=80)


@pytest.fixture(scope="session")
def cnn_run(manifest, tmp_path_factory):
    return train(CNN, manifest, tmp_path_factory.mktemp("cnn"))


@pytest.fixture(scope="session")
def texture_run(manifest, tmp_path_factory):
    return train(TEXTURE, manifest, tmp_path_factory.mktemp("texture"))


@pytest.fixture(params=["cnn_run", "texture_run"])
def any_run(request):
    return request.getfixturevalue(request.param)
