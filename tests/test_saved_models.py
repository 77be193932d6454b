"""Models saved by earlier versions still open, and still give their answers."""

import json
from pathlib import Path

import numpy as np
import pytest

import bt_jax

SAVED = Path(__file__).parent / "saved_models"


@pytest.mark.parametrize("folder", sorted(SAVED.glob("format-*/*")), ids=lambda f: f.name)
def test_a_saved_model(folder):
    if folder.name == "catboost":
        pytest.importorskip("catboost")
    phantoms, model = np.load(SAVED / "phantoms.npy"), bt_jax.load(folder)
    expected = json.loads((folder / "expected.json").read_text())
    np.testing.assert_allclose(model.predict_proba(phantoms), expected, atol=1e-3)
    assert [one.predicted for one in model.explain(phantoms)] == [
        model.classes[i] for i in np.argmax(expected, 1)
    ]
