import dataclasses
import functools
import http.server
import os
import socket
import threading
from unittest import mock

import numpy as np
import pytest

from bt_jax.core.errors import UserError
from bt_jax.data.sources import load_dataset
from bt_jax.data.sources.collections import COLLECTIONS, import_tfds
from tests.data import scan_files as files


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch):
    """Serves small archives of the published layouts on loopback, and bars all other hosts."""
    served = tmp_path / "served"
    classes = ("glioma", "meningioma", "notumor", "pituitary")
    folders = [f"{split}/{name}" for split in ("Training", "Testing") for name in classes]
    for version in 1, 2:
        tree = files.write_classes(tmp_path / f"v{version}", folders, count=version)
        files.write_zip(served / f"nickparvar_v{version}.zip", tree)
    files.write_classes(tmp_path / "navoneel" / "brain_tumor_dataset")
    files.write_zip(served / "navoneel.zip", files.write_classes(tmp_path / "navoneel"))
    files.write_figshare(tmp_path / "figshare").rename(served / "figshare.zip")

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    server = http.server.HTTPServer(("127.0.0.1", 0), handler)
    for (name, collection), images in zip(list(COLLECTIONS.items()), (8, 16, 4, 4), strict=True):
        url = f"http://127.0.0.1:{server.server_port}/{collection.archive_name}"
        monkeypatch.setitem(
            COLLECTIONS, name, dataclasses.replace(collection, url=url, images=images)
        )
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    resolve, refused = socket.getaddrinfo, []

    def loopback_only(name, *arguments, **options):
        if name != "127.0.0.1":
            refused.append(name)
            raise OSError("barred")
        return resolve(name, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield served
    server.shutdown()
    server.server_close()
    assert not refused


@pytest.mark.parametrize(
    ("name", "rows"), [("nickparvar", 8), ("nickparvar/v2", 16), ("navoneel", 4), ("figshare", 4)]
)
def test_a_collection_is_downloaded_once(host, name, rows):
    dataset = load_dataset(f"tfds:{name}")
    assert len(dataset.rows) == rows
    (host / COLLECTIONS[name].archive_name).unlink()
    assert load_dataset(f"tfds:{name}").rows == dataset.rows


def test_failed_downloads_leave_nothing_and_say_where_to_put_the_zip(host, tmp_path):
    (host / "navoneel.zip").write_text("<html>Sign in</html>")
    (host / "figshare.zip").unlink()
    for name in "navoneel", "figshare":
        with pytest.raises(UserError, match=f"save it as .*manual/{name}.zip"):
            load_dataset(f"tfds:{name}")
    assert not list((tmp_path / "tfds/downloads/manual").iterdir())
    with pytest.raises(UserError, match="tfds:nickparvar/v2"):
        load_dataset("tfds:mnist")


def test_version_2_cannot_pass_for_version_1(host, tmp_path):
    (tmp_path / "tfds/downloads/manual").mkdir(parents=True)
    (host / "nickparvar_v2.zip").rename(tmp_path / "tfds/downloads/manual/nickparvar_v1.zip")
    with pytest.raises(UserError, match=r"Rename it to nickparvar_v2\.zip"):
        load_dataset("tfds:nickparvar")


def test_google_storage_is_switched_off(monkeypatch):
    gcs = import_tfds().core.utils.gcs_utils
    monkeypatch.setattr(gcs, "_is_gcs_disabled", False)
    monkeypatch.delenv("NO_GCE_CHECK")
    with mock.patch.object(gcs, "exists", return_value=False) as exists:
        import_tfds()
        gcs.gcs_dataset_info_files("navoneel/1.0.0")
    exists.assert_not_called()
    assert os.environ["NO_GCE_CHECK"] == "true"


def test_builders_give_the_same_slices(tmp_path):
    from bt_jax.data.sources import builders

    def examples(kind, split):
        builder = kind(data_dir=tmp_path / "tfds", file_format="array_record")
        builder.download_and_prepare()
        return sorted(builder.as_data_source(split), key=lambda example: example["file"])

    assert [example["label"] for example in examples(builders.Nickparvar, "test")] == [0, 1, 2, 3]
    assert [example["label"] for example in examples(builders.Navoneel, "train")] == [0, 0, 1, 1]
    first = examples(builders.Figshare, "train")[0]
    assert (first["label"], first["fold"]) == (1, 5)
    np.testing.assert_array_equal(first["image"][..., 0], files.head(2))
    np.testing.assert_array_equal(first["mask"][..., 0], files.head(2) == 255)
