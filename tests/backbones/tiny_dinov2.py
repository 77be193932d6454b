import json

import numpy as np
from safetensors.numpy import save_file

WIDTH = 16


def write_tiny_dinov2(folder):
    """Two blocks of random weights, as transformers saves them."""
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 10, WIDTH),
    }
    layers = {"embeddings.patch_embeddings.projection": (WIDTH, 3, 14, 14), "layernorm": (WIDTH,)}
    for block in ("encoder.layer.0", "encoder.layer.1"):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}.attention.{name}"] = (WIDTH, WIDTH)
        layers[f"{block}.mlp.fc1"] = (4 * WIDTH, WIDTH)
        layers[f"{block}.mlp.fc2"] = (WIDTH, 4 * WIDTH)
        for i in (1, 2):
            layers[f"{block}.norm{i}"] = shapes[f"{block}.layer_scale{i}.lambda1"] = (WIDTH,)
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng = np.random.default_rng(0)
    arrays = {name: 0.3 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    save_file(arrays, folder / "model.safetensors")
    config = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 2}
    (folder / "config.json").write_text(json.dumps({"model_type": "dinov2", **config}))
    return folder
