"""TFDS builders for the three collections. Importing this module registers them with TFDS.

They read an archive as `load_dataset` does, so TFDS gives the slices that bt_jax trains on.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bt_jax.core.types import Dataset
from bt_jax.data.readers import read_mask, read_slices
from bt_jax.data.sources import load_dataset
from bt_jax.data.sources.collections import collection_named, import_tfds
from bt_jax.data.splits import given_partition

if TYPE_CHECKING:
    import tensorflow_datasets as tfds
else:
    tfds = import_tfds()


class _Builder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    VERSION = tfds.core.Version("1.0.0")
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Optional: put the collection's zip here to skip the download."
    CLASSES: ClassVar[tuple[str, ...]]
    HOMEPAGE: ClassVar[str]
    HAS_OUTLINES: ClassVar[bool] = False

    def _info(self) -> Any:
        features = {
            "image": tfds.features.Image(shape=(None, None, 1)),
            "label": tfds.features.ClassLabel(names=self.CLASSES),
            "file": tfds.features.Text(),
        }
        if self.HAS_OUTLINES:
            features |= {"mask": tfds.features.Image(shape=(None, None, 1))}
            features |= {"patient": np.int64, "fold": np.int64}
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("image", "label"),
            homepage=self.HOMEPAGE,
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Iterator[Any]]:
        name = f"{self.name}/{self.builder_config.name}" if self.builder_config else self.name
        collection = collection_named(name)
        # The public `manual_dir` raises an error while the folder is empty.
        archive = collection.fetch(Path(dl_manager._manual_dir))
        dataset = load_dataset(archive)
        collection.check_count(len(dataset.rows))
        return {
            split: self._generate_examples(archive, dataset, indices)
            for split, indices in vars(given_partition(dataset)).items()
            if len(indices)
        }

    def _generate_examples(
        self, archive: Path, dataset: Dataset, indices: np.ndarray
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        images = read_slices(dataset.rows[index] for index in indices)
        for index, image in zip(indices, images, strict=True):
            file = str(Path(dataset.rows[index].path).relative_to(archive))
            label = dataset.classes[dataset.labels[index]]
            example = {"image": image.pixels[..., None], "label": label, "file": file}
            if self.HAS_OUTLINES:
                example |= {
                    "mask": read_mask(dataset.rows[index])[..., None].astype(np.uint8),
                    "patient": -1 if dataset.patients is None else dataset.patients[index],
                    "fold": -1 if dataset.folds is None else dataset.folds[index],
                }
            yield file, example


class Nickparvar(_Builder):
    """M. Nickparvar's Brain Tumor MRI Dataset, merged from figshare, SARTAJ and Br35H."""

    BUILDER_CONFIGS: ClassVar = [tfds.core.BuilderConfig(name=name) for name in ("v1", "v2")]
    CLASSES = ("glioma", "meningioma", "notumor", "pituitary")
    HOMEPAGE = "https://www.kaggle.com/datasets/masoudnickparvar/brain-tumor-mri-dataset"


class Navoneel(_Builder):
    """N. Chakrabarty's Brain MRI Images for Brain Tumor Detection."""

    CLASSES = ("no", "yes")
    HOMEPAGE = "https://www.kaggle.com/datasets/navoneel/brain-mri-images-for-brain-tumor-detection"


class Figshare(_Builder):
    """J. Cheng et al.'s brain tumor dataset, with outlines drawn by radiologists. CC BY 4.0."""

    CLASSES = ("glioma", "meningioma", "pituitary")
    HOMEPAGE = "https://doi.org/10.6084/m9.figshare.1512427"
    HAS_OUTLINES = True
