"""The public collections. docs/leakage.md quotes what these tests print."""

import numpy as np
import pytest

from bt_jax.core.dealing import deal
from bt_jax.core.views import THUMBNAIL
from bt_jax.data.audit.pool import read_pool
from bt_jax.data.audit.probes import nearest_neighbour
from bt_jax.data.audit.summary import summarise
from bt_jax.data.copies import find_relatives
from bt_jax.data.groups import find_groups
from bt_jax.data.readers import read_slices
from bt_jax.data.sources import load_dataset
from bt_jax.data.splits import make_split


@pytest.fixture(scope="module")
def pool(real_data):
    paths = [str(real_data / name) for name in ("nickparvar", "figshare/strict.csv", "navoneel")]
    return read_pool(paths, None, series=None, skip_unreadable=False)


@pytest.fixture(scope="module")
def originals(pool):
    _, figshare, navoneel = (collection.dataset.rows for collection in pool.collections)
    return [one.pixels for one in read_slices(figshare[::20] + navoneel[::2])]


def groups_without_patients(pool, span):
    return find_groups(pool.thumbnails[span], pool.labels[span], None, pool.blank[span])


def test_audit_finds_the_known_leakage(pool, real_data):
    nickparvar, navoneel = (summarise(pool, pool.collections[n]) for n in (0, 2))
    (leak,) = nickparvar.leaks
    assert leak.by_picture == pytest.approx(993, abs=15)
    assert leak.by_patient == pytest.approx(1299, abs=5)
    assert nickparvar.total.pictures == pytest.approx(3576, rel=0.03)
    assert nickparvar.two_labels == 4
    assert list(nickparvar.nearest_neighbour.values()) == pytest.approx([0.976, 0.714], abs=0.03)
    assert navoneel.total.pictures == pytest.approx(210, abs=2)
    assert [counts.copied_in["nickparvar"] for counts in navoneel.classes] == [96, 19]

    reference = load_dataset(str(real_data / "nickparvar_patients.csv"))
    assert reference.rows == pool.collections[0].dataset.rows
    inherited = pool.patients[pool.collections[0].span]
    np.testing.assert_array_equal(inherited >= 0, reference.patients >= 0)
    assert len(set(zip(inherited, reference.patients, strict=True))) == len(set(inherited))


def test_default_split_of_nickparvar_has_no_correlated_pair_on_two_sides(pool):
    dataset, span = pool.collections[0].dataset, pool.collections[0].span
    settings = {"seed": 0, "test_fraction": 0.2, "validation_fraction": 0.2, "n_folds": 5}
    groups = groups_without_patients(pool, span)
    final = make_split(dataset, groups, kind="grouped", **settings).final
    images = pool.thumbnails[span].astype(np.float32)
    images -= images.mean(axis=(1, 2), keepdims=True)
    images /= np.linalg.norm(images, axis=(1, 2), keepdims=True)
    seen = images[np.concatenate([final.train, final.validation])].reshape(-1, 64 * 64)
    for side in (images[final.test], images[final.test, ::-1]):
        for quarters in range(4):
            assert (np.rot90(side, quarters, (1, 2)).reshape(-1, 64 * 64) @ seen.T).max() < 0.98


def test_look_alikes_score_as_true_patients_do(pool):
    span = pool.collections[1].span
    labels, patients = pool.labels[span], pool.own_patients[span]
    groups = groups_without_patients(pool, span)
    assert len(set(zip(groups.picture, patients, strict=True))) == groups.picture.max() + 1
    scores = {}
    for name, ids in {"copies": groups.picture, "ours": groups.group, "true": patients}.items():
        folds = deal(labels, ids, [0.2] * 5, np.random.default_rng(0))
        tests = [np.flatnonzero(folds == fold) for fold in range(5)]
        scores[name] = nearest_neighbour(pool.thumbnails[span], labels, tests)
        sizes = np.unique(ids, return_counts=True)[1]
        print(f"{name}: {len(sizes)} groups, the largest {sizes.max()}; {scores[name]:.1%}")
    assert scores["copies"] > 0.9
    assert scores["ours"] == pytest.approx(scores["true"], abs=0.04)


def test_edited_copies_of_real_slices_are_found(originals, edit):
    kept = np.stack([THUMBNAIL.apply(image) for image in originals])
    new = np.stack([np.rot90(THUMBNAIL.apply(edit(image)), n) for n, image in enumerate(originals)])
    assert find_relatives(new, kept).has_copy.all()
