import os
import shutil
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from bt_jax.core.errors import UserError
from bt_jax.core.store import Store
from bt_jax.core.types import Row
from bt_jax.core.views import View
from bt_jax.data import decoding
from bt_jax.data.decoding import decode, decode_masks
from bt_jax.data.readers import parallel
from tests.data.scan_files import head, write_nifti, write_png

SMALL, LARGE = View(16), View(40)


@pytest.fixture
def rows(tmp_path):
    return [Row(str(write_png(tmp_path / "a" / f"{seed}.png", seed))) for seed in range(6)]


@pytest.fixture
def reads():
    with mock.patch.object(decoding, "read_stack", wraps=decoding.read_stack) as spy:
        yield spy


@pytest.mark.parametrize("items_for_processes", [1, 1000])
def test_pixels_match_pillow_in_row_order(rows, monkeypatch, items_for_processes):
    monkeypatch.setattr(parallel, "_ITEMS_FOR_PROCESSES", items_for_processes)
    decoded = decode([*rows, Row("/missing.png"), rows[0]], [SMALL], None)
    expected = [Image.open(row.path).resize((16, 16), Image.Resampling.BILINEAR) for row in rows]
    np.testing.assert_array_equal(
        decoded.pixels[SMALL], [*expected, np.zeros((16, 16)), expected[0]]
    )
    assert decoded.shapes.tolist() == [[72, 64]] * 6 + [[0, 0], [72, 64]]
    assert list(decoded.problems) == [6]


def test_the_cache_follows_content_and_views_not_paths_or_times(tmp_path, rows, reads):
    store = Store(tmp_path / "store")
    first = decode(rows, [SMALL, LARGE], store)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    moved = decode([Row(str(tmp_path / "b" / f"{n}.png")) for n in range(6)], [LARGE], store)
    assert (moved.key, reads.call_count) == (first.key, 6)
    np.testing.assert_array_equal(moved.pixels[LARGE], first.pixels[LARGE])
    assert decode(rows, [SMALL, View(8)], store).pixels[View(8)].shape == (6, 8, 8)
    assert decode(rows[::-1], [], None).key != first.key

    before = (tmp_path / "a/0.png").stat()
    os.utime(write_png(tmp_path / "a/0.png", 5), ns=(before.st_atime_ns, before.st_mtime_ns))
    changed = decode(rows, [SMALL], store)
    np.testing.assert_array_equal(changed.pixels[SMALL][0], first.pixels[SMALL][5])


def test_a_cached_failure_is_reported_again_and_does_not_outlive_its_cause(tmp_path, rows):
    store = Store(tmp_path / "store")
    with mock.patch.object(decoding, "read_stack", side_effect=UserError("no decoder")):
        for _ in range(2):
            assert decode(rows[:1], [SMALL], store).problems == {0: "no decoder"}
    assert decode(rows[:1], [SMALL], store).pixels[SMALL].any()


def test_a_volume_is_read_once(tmp_path, reads):
    path = str(write_nifti(tmp_path / "v.nii.gz", [head(0), head(1), 0 * head()]))
    decoded = decode([Row(path, n) for n in (2, 0, 1, 3)], [SMALL], None)
    assert (reads.call_count, decoded.blank.tolist()) == (1, [True, False, False, False])
    assert "slices 0 to 2" in decoded.problems[3]


def test_masks_are_checked_against_their_images(tmp_path):
    mask = np.zeros((32, 64), np.uint8)
    mask[:16, :32] = 1
    Image.fromarray(mask).save(tmp_path / "mask.png")
    masks = [None, Row(str(tmp_path / "mask.png"))]
    decoded = decode_masks(masks, np.array([[9, 9], [32, 64]]), SMALL)
    assert decoded.sum(axis=(1, 2)).tolist() == [0, 64]
    assert decoded[1, :8, :8].all()
    with pytest.raises(UserError, match=r"mask\.png: the mask is 64 × 32 .* 32 × 64"):
        decode_masks(masks, np.array([[9, 9], [64, 32]]), SMALL)


def test_pixels_too_many_for_memory_are_the_same(rows, monkeypatch):
    held = decode(rows, [SMALL], None).pixels[SMALL]
    monkeypatch.setattr(decoding, "_MOST_BYTES_HELD", 100)
    mapped = decode(rows, [SMALL], None).pixels[SMALL]
    assert isinstance(mapped, np.memmap) and np.array_equal(mapped, held)
