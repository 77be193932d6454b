import numpy as np
from flax import nnx

from bt_jax.explain.randomising import randomised
from bt_jax.nets.inference import Inference


class Network(nnx.Module):
    CPU_BATCH = 32

    def __init__(self):
        self.layer = nnx.Linear(50, 40, rngs=nnx.Rngs(0))

    def trunk(self, x):
        return self.layer(x)

    def head(self, x):
        return {"same": x}


def test_the_copy_has_other_weights_of_the_same_size_and_the_original_keeps_its_own():
    network, identity = Network(), np.eye(50, dtype=np.float32)
    kernel, inference = np.array(network.layer.kernel[...]), Inference(network, ("same",))
    module, runner = randomised([network, inference], np.random.default_rng(0))
    for drawn in (np.asarray(module.layer.kernel[...]), runner.outputs(identity)):
        assert abs(np.corrcoef(drawn.ravel(), kernel.ravel())[0, 1]) < 0.1
        assert 0.9 < drawn.std() / kernel.std() < 1.1
    np.testing.assert_allclose(inference.outputs(identity), kernel, atol=1e-6)
    np.testing.assert_array_equal(network.layer.kernel[...], kernel)
