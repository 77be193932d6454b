"""The public collections behind `tfds:NAME`, and how their archives are fetched."""

import os
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bt_jax.core.errors import UserError

_KAGGLE = "https://www.kaggle.com/api/v1/datasets/download"
_NICKPARVAR = f"{_KAGGLE}/masoudnickparvar/brain-tumor-mri-dataset?dataset_version_number="


@dataclass(frozen=True)
class Collection:
    url: str
    archive_name: str
    images: int

    def fetch(self, folder: Path | None = None) -> Path:
        """The archive in TFDS's folder of manual downloads. If it is not there, TFDS gets it."""
        data_dir = Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser()
        archive = (folder or data_dir / "downloads" / "manual").absolute() / self.archive_name
        if not archive.exists():
            self._download(archive)
        return archive

    def check_count(self, images: int) -> list[str]:
        """Notes on an archive with this many images. The count stands in for a checksum."""
        if images == self.images:
            return []
        for name, other in COLLECTIONS.items():
            if images == other.images:
                raise UserError(
                    f"{self.archive_name} has the {images:,} images of tfds:{name}. "
                    f"Rename it to {other.archive_name}."
                )
        return [f"{self.archive_name} has {images:,} images; {self.images:,} were published."]

    def _download(self, archive: Path) -> None:
        tfds = import_tfds()
        remedy = f"Download it in a browser and save it as {archive}, or give the zip's own path."
        if not sys.stderr.isatty():
            tfds.disable_progress_bar()
        try:
            archive.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
                manager = tfds.download.DownloadManager(download_dir=scratch)
                download = Path(manager.download(self.url))
                if not zipfile.is_zipfile(download):
                    raise UserError(f"{self.url} sent no whole zip; it may want a login. {remedy}")
                download.replace(archive)
        except (OSError, tfds.download.DownloadError) as error:
            raise UserError(f"Cannot download {self.url}: {error}\n{remedy}") from None


COLLECTIONS = {
    "nickparvar": Collection(f"{_NICKPARVAR}1", "nickparvar_v1.zip", images=7023),
    "nickparvar/v2": Collection(f"{_NICKPARVAR}2", "nickparvar_v2.zip", images=7200),
    "navoneel": Collection(
        f"{_KAGGLE}/navoneel/brain-mri-images-for-brain-tumor-detection", "navoneel.zip", images=253
    ),
    "figshare": Collection(
        "https://ndownloader.figshare.com/articles/1512427/versions/5", "figshare.zip", images=3064
    ),
}


def collection_named(name: str) -> Collection:
    key = name.casefold().removesuffix("/v1")
    if key not in COLLECTIONS:
        choices = ", ".join(f"tfds:{known}" for known in COLLECTIONS)
        raise UserError(f"There is no collection tfds:{name}. Choose one of {choices}.")
    return COLLECTIONS[key]


def import_tfds() -> Any:
    """TFDS, kept from asking Google Storage and the cloud metadata address about local data."""
    os.environ["NO_GCE_CHECK"] = "true"
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    return tfds
