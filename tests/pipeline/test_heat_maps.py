"""The script that scores heat maps refuses what it cannot score."""

import json
import shutil

import pytest

from bt_jax.core.errors import UserError
from experiments.heat_maps import score_maps


def test_a_run_is_needed_and_its_own_data(cnn_run, tmp_path):
    with pytest.raises(UserError, match="holds no run"):
        score_maps(cnn_run / "model")
    file = shutil.copytree(cnn_run, tmp_path / "run") / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"data_fingerprint": "other"}))
    with pytest.raises(UserError, match="has changed since the run"):
        score_maps(file.parent)
