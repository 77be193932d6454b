from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from bt_jax.data.augmentation import Augmentation
from bt_jax.data.class_names import sounds_healthy
from bt_jax.data.heads.framing import Box, frame_head
from bt_jax.data.heads.grafting import Head, graft
from bt_jax.data.heads.looks import Looks
from bt_jax.data.phantoms import phantoms

SCANS = list(phantoms(16, 128, 0))
SICK, HEALTHY = SCANS[5], SCANS[9]


def with_lettering(image):
    image = np.pad(image, 30)
    image[4:8, 10:60:2] = 255
    return image


@pytest.mark.parametrize(
    "reframe",
    [
        lambda image: np.pad(image, ((10, 70), (50, 0))),
        lambda image: np.pad(image, 25, constant_values=255),
        lambda image: np.pad(np.pad(image, 12), 1, constant_values=255),
        lambda image: np.asarray(Image.fromarray(image).resize((300, 200))),
        lambda image: image // 3 + 40,
        with_lettering,
    ],
    ids=["off centre", "white margin", "thin frame", "stretched", "washed out", "lettering"],
)
def test_a_head_comes_out_the_same_however_it_was_framed(reframe):
    plain, other = (frame_head(image, 48)[0] for image in (SICK.image, reframe(SICK.image)))
    assert np.corrcoef(plain.ravel(), other.ravel())[0, 1] > 0.85  # A pixel's shift costs 0.1.
    assert abs(plain.mean() - other.mean()) < 0.04


@pytest.mark.parametrize("image", [np.zeros((64, 64)), np.full((64, 64), 255), np.eye(64) * 255])
def test_a_picture_with_no_head_is_framed_without_error(image):
    head, _ = frame_head(image.astype(np.uint8), 48)
    assert 0 <= head.min() <= head.max() <= 1


def test_pasting_puts_a_cut_back_in_its_place():
    image = np.zeros((200, 200))
    image[118:123, 58:63] = 1
    box = Box(0.2, 0.35, 0.75, 0.9)
    centre = ndimage.center_of_mass(box.paste(box.cut(image, 32), 200).clip(0))
    np.testing.assert_allclose(centre, (120, 60), atol=1)


@pytest.mark.parametrize("has_donor", [False, True])
def test_a_graft_changes_the_brain_where_its_mask_says(has_donor):
    host, _ = frame_head(HEALTHY.image, 96)
    image, box = frame_head(SICK.image, 96)
    donor = Head(image, box.cut(SICK.mask, 96)) if has_donor else None
    for seed in range(5):
        grafted = graft(host, donor, np.random.default_rng(seed))
        change, inside = np.abs(grafted.image - host), grafted.mask > 0.5
        assert np.median(change[inside]) > 0.05 + np.median(change[~inside])
        assert not change[:6, :6].any()


def marked_looks():
    """Each lesion is the only white in its slice, so a look shows where its mask should be."""
    pixels = np.stack([np.where(one.mask, 255, one.image // 2) for one in SCANS[4:12]])
    masks = np.stack([one.mask for one in SCANS[4:12]])
    turns = Augmentation(rotation=40, shift=0.1, zoom=0.2, flip=True)
    return Looks(pixels, masks, ~masks.any((1, 2)), 56, turns, restyled=0, grafted=0.6, seed=0)


def test_masks_follow_their_pictures_through_every_change():
    looks = [look for look in marked_looks().draw(np.full(4, 6)) if look.mask.any()]
    assert {look.is_close_up for look in looks} == {False, True}
    for look in looks:
        white, mask = look.picture > 200, Box().cut(look.mask, 56) > 0.5
        assert (white & mask).sum() / (white | mask).sum() > 0.7


def test_a_look_shows_nothing_of_a_row_that_it_does_not_name():
    looks = marked_looks()
    pixels = looks.pixels.copy()
    pixels[0] = 255 - pixels[0]
    before, after = (
        list(one.draw(np.full(8, 8))) for one in (looks, replace(looks, pixels=pixels))
    )
    assert any(look.donor == 0 != look.row for look in before)
    for old, new in zip(before, after, strict=True):
        assert np.array_equal(old.picture, new.picture) == (0 not in (old.row, old.donor))


def test_names_that_mean_healthy():
    healthy = ["no", "notumor", "No_Tumour", "0_notumor", "Healthy Brain", "NormalT1", "non-tumor"]
    others = ["yes", "glioma", "abnormal", "not normal", "non-healthy", "negative", "0", "no idh"]
    assert list(filter(sounds_healthy, healthy + others)) == healthy
