from pathlib import Path

import numpy as np
import pytest
import skimage.data
from PIL import Image, ImageOps

from bt_jax.core.types import Row
from bt_jax.core.views import THUMBNAIL
from bt_jax.data.decoding import decode
from bt_jax.data.phantoms import draw_slices
from bt_jax.data.readers import from_array
from bt_jax.data.sources import find_rows, load_dataset
from bt_jax.evaluation.familiarity import DECOY_LAYOUTS, Familiarity, decoys, draw_examples

BUNDLED = [p for p in Path(skimage.data.__file__).parent.iterdir() if p.suffix in (".png", ".jpg")]
SLICES, _ = draw_slices(300, 80, 0)


def thumbnails(images):
    return np.stack([THUMBNAIL.apply(from_array(np.asarray(one)).pixels) for one in images])


def fit(slices, groups):
    return Familiarity.fit(draw_examples(slices, groups))


def read(rows):
    return decode(rows, [THUMBNAIL], None).pixels[THUMBNAIL]


@pytest.fixture(scope="module")
def check():
    return fit(thumbnails(SLICES[:200]), np.arange(200) // 4)


@pytest.fixture(scope="module")
def photographs():
    assert len(BUNDLED) >= 20
    return read([Row(str(path)) for path in BUNDLED])


def test_the_shipped_decoys_are_those_that_the_code_draws():
    # Another CPU may round a pixel the other way, which moves a few figures.
    is_same = np.isclose(np.load(DECOY_LAYOUTS), decoys.draw_layouts(), atol=1e-3)
    assert is_same.mean(axis=0).min() > 0.98


def test_photographs_noise_and_blanks_are_flagged_and_new_patients_are_not(check, photographs):
    rng = np.random.default_rng(0)
    noise = [rng.normal(size=(side, side)) for side in (8, 32, 64, 512)]
    assert check.is_unfamiliar(thumbnails([*noise, np.zeros((9, 9))])).all()
    assert check.is_unfamiliar(photographs).mean() >= 0.95
    assert check.is_unfamiliar(thumbnails(SLICES[200:])).mean() <= 0.05


@pytest.mark.parametrize(
    "change",
    [
        lambda image: ImageOps.expand(image, 12),
        lambda image: ImageOps.expand(image, 2, 255),
        lambda image: ImageOps.crop(image, 6),
        lambda image: image.point(lambda level: 255 * (level / 255) ** 0.7),
    ],
    ids=["margin", "white frame", "crop", "gamma"],
)
def test_another_framing_or_contrast_keeps_its_diagnosis(change, check):
    changed = thumbnails(change(Image.fromarray(one)) for one in SLICES[200:])
    assert check.is_unfamiliar(changed).mean() <= 0.1


@pytest.mark.parametrize("group_size", [1, 200])
def test_whatever_it_was_trained_on_is_familiar(group_size):
    noise = np.random.default_rng(0).integers(256, size=(400, 64, 64), dtype=np.uint8)
    check = fit(noise[:200], np.arange(200) // group_size)
    assert check.is_unfamiliar(noise[200:]).mean() <= 0.05


def test_on_real_slices(real_data, photographs):
    data = load_dataset(real_data / "figshare" / "official.csv")
    slices, patients = read(data.rows[::6]), data.patients[::6]
    held_out = patients % 3 == 0
    check = fit(slices[~held_out], patients[~held_out])
    assert check.is_unfamiliar(photographs).mean() >= 0.95
    assert check.is_unfamiliar(slices[held_out]).mean() <= 0.05
    assert check.is_unfamiliar(read(find_rows([str(real_data / "navoneel")]).rows)).mean() <= 0.15


def test_slices_that_show_only_a_thin_line_can_be_learned_from():
    lines = np.zeros((30, 64, 64), np.uint8)
    lines[:, 30, 2:62] = 255
    check = fit(np.vstack([thumbnails(SLICES[:30]), lines]), np.arange(60))
    assert not check.is_unfamiliar(thumbnails(SLICES[:30])).any()
