"""Reads a network's steps from `keras.applications`.

Keras computes nothing here, so any of its backends will do, and a saved model does not need it.
"""

import os
import re
from types import ModuleType
from typing import Any
from unittest import mock

from bt_jax.core.extras import require
from bt_jax.nets.backbones.convnet import Step

_PLAIN = {
    "Add": "add",
    "Concatenate": "join",
    "GlobalAveragePooling2D": "squeeze",
    "Multiply": "multiply",
}
_POOLS = {"MaxPooling2D": "max_pool", "AveragePooling2D": "mean_pool"}
# The network scales its own input, and a window pads for itself.
_PASSED_OVER = ("Dropout", "Normalization", "Rescaling", "Reshape", "ZeroPadding2D")


def read_steps(application: str) -> list[Step]:
    """The steps up to the last feature map, each branch whole before the next."""
    keras = _import_keras()
    with keras.StatelessScope(initialize_variables=False):
        model = getattr(keras.applications, application)(include_top=False, weights=None)
    makers = {id(layer.output): layer for layer in model.layers}
    steps: list[Step] = []
    places = {id(model.inputs[0]): 0}
    waiting = [model.outputs[0]]
    while waiting:  # Not by recursion, because EfficientNet-B5 is 570 layers deep.
        layer = makers[id(waiting[-1])]
        sources = keras.tree.flatten(layer.input)
        if unplaced := [tensor for tensor in sources if id(tensor) not in places]:
            waiting.append(unplaced[0])
            continue
        inputs = tuple(places[id(tensor)] for tensor in sources)
        after_padding = type(makers[id(sources[0])]).__name__ == "ZeroPadding2D"
        for step in _translate(layer, after_padding):
            steps.append(step._replace(inputs=inputs))
            inputs = (len(steps),)
        places[id(waiting.pop())] = inputs[0]
    return steps


def _translate(layer: Any, after_padding: bool) -> list[Step]:
    kind = type(layer).__name__
    if kind in _PASSED_OVER:
        return []
    if kind in _PLAIN:
        return [Step(_PLAIN[kind])]
    if kind == "BatchNormalization":
        return [Step("norm", shape=(layer.output.shape[-1],))]
    if kind == "ReLU":
        return [Step({None: "relu", 6: "relu6"}[layer.max_value])]
    if kind == "Activation":
        return [Step(layer.activation.__name__)]
    padded = after_padding or layer.padding == "same"
    if kind in _POOLS:
        return [Step(_POOLS[kind], shape=layer.pool_size, stride=layer.strides[0], padded=padded)]
    steps: list[Step] = []
    for kernel in (weight for weight in layer.weights if weight.ndim == 4):
        height, width, channels, filters = kernel.shape
        if kind == "DepthwiseConv2D" or kernel.name == "depthwise_kernel":
            channels, filters = 1, channels
        shape, stride = (height, width, channels, filters), 1 if steps else _stride(layer)
        steps.append(Step("convolve", shape=shape, stride=stride, padded=padded))
    if layer.use_bias:
        steps.append(Step("bias", shape=(layer.output.shape[-1],)))
    if layer.activation.__name__ != "linear":
        steps.append(Step(layer.activation.__name__))
    return steps


def _stride(layer: Any) -> int:
    """Keras's ResNet strides in a stage's first convolution, and timm's ("v1.5") in its second."""
    if moved := re.fullmatch(r"conv[345]_block1_([12])_conv", layer.name):
        return int(moved[1]) if layer.use_bias else 1  # DenseNet has these names, but no biases.
    return layer.strides[0]


def _import_keras() -> ModuleType:
    # Its default backend would import TensorFlow, which is slow and takes a GPU's memory.
    with mock.patch.dict(os.environ, KERAS_BACKEND=os.environ.get("KERAS_BACKEND", "jax")):
        return require("keras", "pretrained")
