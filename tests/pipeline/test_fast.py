"""The fast config, made small."""

import json

import numpy as np
import pytest
from PIL import Image

import bt_jax
from bt_jax.main import main
from tests.commands import read_csv
from tests.pipeline.settings import metrics_of, probabilities, train

FAST = [
    "--config=configs/fast.py",
    "--config.cnn.size=48",
    "--config.train.epochs=10",
    "--config.train.batch_size=16",
]


@pytest.fixture(scope="module")
def fast_run(manifest, tmp_path_factory):
    return train(FAST, manifest, tmp_path_factory.mktemp("fast"))


def test_it_learns_and_its_saved_model_repeats_its_predictions(fast_run):
    metrics, rows = metrics_of(fast_run), read_csv(fast_run / "predictions.csv")
    assert metrics["accuracy"] > metrics["majority_accuracy"] + 0.2
    assert len(json.loads((fast_run / "features" / "names.json").read_text())) == 256
    actual = bt_jax.load(fast_run).predict_proba([row["path"] for row in rows])
    np.testing.assert_allclose(actual, probabilities(rows), atol=1e-7)


def test_a_mirrored_image_gets_the_same_answer_and_the_mirrored_map(fast_run):
    rows = [row for row in read_csv(fast_run / "predictions.csv") if row["peak_x"]]
    image = np.asarray(Image.open(rows[0]["path"]))
    plain, mirrored = bt_jax.load(fast_run).explain([image, image[:, ::-1]])
    np.testing.assert_allclose(mirrored.probabilities, plain.probabilities, atol=1e-4)
    np.testing.assert_allclose(mirrored.heat[:, ::-1], plain.heat, atol=1e-3)
    assert np.abs(mirrored.heat - plain.heat).max() > 0.01


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.cnn.size=100", "needs a multiple of 16, such as 112"),
        ("--config.cnn.network=resnet", "Choose from paper, residual"),
        ("--config.train.optimiser=sgd", "Choose from adamw, muon"),
        ("--config.augment.contrast=-1", "--config.augment.contrast is -1"),
    ],
)
def test_a_bad_setting_is_found_before_the_data_is_read(flag, message, capsys):
    assert main([*FAST, flag, "--config.data.path=/no/such/data"]) == 1
    assert message in capsys.readouterr().err
