import os
import subprocess
import sys
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest

from bt_jax.data.augmentation import Augmentation, affine_matrices
from bt_jax.data.feeding import Plan, device_feed, import_tensorflow, tf_data_feed
from bt_jax.data.phantoms import CLASSES, draw_slices, phantoms
from tests.commands import ROOT

PAPER = Augmentation(rotation=20, shift=0.2, shear=0.2, zoom=0.2, flip=True)
IMAGES, LABELS = draw_slices(10, 48, 0)


def first_epoch(feed, number=0):
    (chunk,) = (chunk for chunk in feed.epoch(number) if chunk.weights.any())
    steps = zip(*chunk.inputs, strict=True) if isinstance(chunk.inputs, tuple) else chunk.inputs
    pixels = None if feed.resident is None else jnp.asarray(feed.resident)
    images = np.stack([feed.prepare(pixels, step) for step in steps])
    return images[chunk.weights > 0], chunk.labels[chunk.weights > 0]


@pytest.mark.parametrize("flip", [False, True])
def test_a_transform_is_the_one_that_keras_applies(flip):
    keras_images = import_tensorflow().keras.preprocessing.image
    expected = keras_images.apply_affine_transform(
        np.float32(IMAGES[0])[..., None],
        **{"theta": 17, "tx": 5, "ty": -3, "shear": 8, "zx": 1.15, "zy": 0.85},
        **{"row_axis": 0, "col_axis": 1, "channel_axis": 2},
    )[..., 0]
    matrix = affine_matrices(
        48,
        rotation=np.array([17]),
        shift=np.array([[5, -3]]),
        shear=np.array([8]),
        zoom=np.array([[1.15, 0.85]]),
        flip=np.array([flip]),
    )
    warp = device_feed(Plan(IMAGES, LABELS, PAPER, 4, 0)).prepare
    actual = warp(jnp.asarray(IMAGES), (np.array([0]), matrix))[0]
    np.testing.assert_allclose(actual, expected[:, ::-1] if flip else expected, atol=0.01)


@pytest.mark.parametrize("contrast", [0.0, 0.2])
def test_both_feeds_give_the_same_batches_and_each_epoch_new_ones(contrast):
    plan = Plan(IMAGES, LABELS, replace(PAPER, contrast=contrast), batch_size=4, seed=3)
    images, labels = first_epoch(tf_data_feed(plan))
    on_device, their_labels = first_epoch(device_feed(plan))
    np.testing.assert_allclose(images, on_device, atol=0.01)
    np.testing.assert_array_equal(labels, their_labels)
    np.testing.assert_array_equal(images, first_epoch(tf_data_feed(plan))[0])
    assert np.abs(images - first_epoch(tf_data_feed(plan), 1)[0]).mean() > 5


def test_no_epoch_can_be_left_waiting_for_the_autotuner(monkeypatch):
    kind = import_tensorflow().data.Dataset
    seen, iterate = [], kind.as_numpy_iterator
    monkeypatch.setattr(kind, "as_numpy_iterator", lambda self: seen.append(self) or iterate(self))
    first_epoch(tf_data_feed(Plan(IMAGES, LABELS, PAPER, 4, 0)))
    assert [dataset.options().autotune.enabled for dataset in seen] == [False]


def test_flags_meant_for_jax_do_not_stop_tensorflow_and_are_kept():
    script = """
import os
from tests.data.test_augmentation import IMAGES, LABELS, PAPER, Plan, first_epoch, tf_data_feed
images, _ = first_epoch(tf_data_feed(Plan(IMAGES, LABELS, PAPER, 4, 0)))
print(len(images), os.environ["XLA_FLAGS"])
"""
    flag = "--xla_cpu_aot_emit_shared_object=false"  # TensorFlow's XLA has no such flag.
    environment = os.environ | {"XLA_FLAGS": flag}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=environment)
    assert printed.decode().split() == ["10", flag]


def test_the_step_compiles_once_while_tensorflow_loads_and_learns_nothing_meanwhile():
    script = """
import sys, jax
from bt_jax.core.training import Recipe, train
from bt_jax.nets.paper_cnn import PaperCNN
from tests.data.test_augmentation import IMAGES, LABELS, PAPER, Plan, tf_data_feed
feed = tf_data_feed(Plan(IMAGES, LABELS, PAPER, 4, 0))
assert "tensorflow" not in sys.modules
with jax.log_compiles():
    first, again = (train(PaperCNN(4, 48, seed=0), feed, Recipe(2), 0)[-1] for _ in range(2))
assert first["loss"] == again["loss"]
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Compiling jit(run_chunk)") == 1


def test_without_augmentation_each_image_arrives_once_with_its_label():
    images, labels = first_epoch(tf_data_feed(Plan(IMAGES, LABELS, Augmentation(), 4, 0)))
    source = [np.abs(IMAGES - image).sum((1, 2)).argmin() for image in images]
    assert sorted(source) == list(range(10))
    np.testing.assert_allclose(images, IMAGES[source], atol=1e-3)
    np.testing.assert_array_equal(labels, LABELS[source])


def test_transforms_fill_their_ranges():
    matrices = Augmentation(rotation=20, flip=True).sample(np.random.default_rng(0), 4000, 48)
    angles = np.degrees(np.arctan2(-matrices[:, 0, 1], matrices[:, 1, 1]))
    assert np.percentile(angles, [0, 25, 100]) == pytest.approx([-20, -10, 20], abs=0.7)
    assert np.mean(np.linalg.det(matrices[:, :, :2]) < 0) == pytest.approx(0.5, abs=0.03)


def test_graded_changes_are_mostly_small_and_go_together():
    graded = Augmentation(rotation=20, contrast=0.5, graded=True)
    matrices, powers = graded.draw(np.random.default_rng(0), 4000, 48)
    turns, tones = np.abs(np.degrees(np.arcsin(matrices[:, 1, 0]))), np.abs(np.log(powers))
    # The product of two uniform draws has a mean of 1/4, and two that share one correlate by 3/7.
    assert (turns.mean() / 20, tones.mean() / 0.5) == pytest.approx((0.25, 0.25), abs=0.01)
    assert np.corrcoef(turns, tones)[0, 1] == pytest.approx(3 / 7, abs=0.04)


def test_phantoms_have_masks_on_tumours_alone_and_several_slices_a_patient():
    drawn = list(phantoms(64, 64, 0))
    assert all(one.mask.any() == (CLASSES[one.label] != "notumor") for one in drawn)
    assert np.bincount([one.patient for one in drawn]).tolist() == [4] * 16
    assert len({(one.patient, one.label) for one in drawn}) == 16
