"""A model's folder. It holds no path, ID, image or code, so it can be handed on."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

import bt_jax
from bt_jax import runs
from bt_jax.classifiers.storage import load_vote, save_vote
from bt_jax.core import devices
from bt_jax.core.atomic import atomic
from bt_jax.core.errors import UserError
from bt_jax.pipeline.extractors import extractor_kind
from bt_jax.pipeline.model import Model
from bt_jax.pipeline.trust import Trust


def save_model(model: Model, folder: Path, metrics: dict[str, Any]) -> None:
    with atomic(folder) as draft:
        for extractor in model.extractors:
            (draft / extractor.kind).mkdir(parents=True)
            extractor.save(draft / extractor.kind)
        save_vote(model.vote, draft / "classifier")
        model.trust.save(draft / "trust")
        np.savez(draft / "feature_statistics.npz", mean=model.mean, scale=model.scale)
        description = {
            "format_version": runs.FORMAT_VERSION,
            "bt_jax": bt_jax.__version__,
            "classes": model.classes,
            "extractors": [extractor.kind for extractor in model.extractors],
            "synthetic": model.synthetic,
            "sha256": {
                file.relative_to(draft).as_posix(): _digest(file)
                for file in sorted(draft.rglob("*"))
                if file.is_file()
            },
        }
        runs.write_json(draft / "model.json", description)
        (draft / "card.txt").write_text(_card(model, metrics), encoding="utf-8", errors="replace")


def load_model(workdir: Path) -> Model:
    devices.claim_devices()
    try:
        folder, saved = runs.find_model(workdir)
        for name, digest in saved["sha256"].items():  # XGBoost would crash on some damage.
            if _digest(folder / name) != digest:
                raise ValueError(f"{name} has changed since it was saved")
        with np.load(folder / "feature_statistics.npz") as statistics:
            mean, scale = statistics["mean"], statistics["scale"]
        return Model(
            classes=saved["classes"],
            extractors=[extractor_kind(kind).load(folder / kind) for kind in saved["extractors"]],
            vote=load_vote(folder / "classifier"),
            mean=mean,
            scale=scale,
            synthetic=saved["synthetic"],
            trust=Trust.load(folder / "trust"),
        )
    except UserError:
        raise
    except Exception as error:  # Five libraries read these files, each with errors of its own.
        cause = str(error).partition("\n")[0][:200]
        raise UserError(
            f"The model in {workdir} is damaged or incomplete ({cause}). Copy it again."
        ) from error


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _card(model: Model, metrics: dict[str, Any]) -> str:
    source = "synthetic phantoms: it knows nothing of MRI" if model.synthetic else "MRI slices"
    sets, notes = metrics["prediction_sets"], "".join(f"Note: {n}\n" for n in metrics["notes"])
    return (
        f"bt_jax {bt_jax.__version__} model\n\n"
        f"Classes: {', '.join(model.classes)}\n"
        f"Features: {', '.join(extractor.kind for extractor in model.extractors)}\n"
        f"Classifier: {', '.join(member.name for member in model.vote.members_)}\n"
        f"Trained on: {source}\n"
        f"Test accuracy: {metrics['accuracy']:.1%} of {metrics['n_images']:,} images, "
        f"on the {metrics['split']['kind']} split{' (round 1)' * ('rounds' in metrics)}\n"
        f"Calibration error there: {metrics['calibration']['error']:.3f}\n"
        f"Prediction sets: asked to cover {sets['target']:.1%}; covered {sets['coverage']:.1%}\n"
        f"{notes}\n"
        "Research software, not a medical device. It flags pictures that are plainly unlike its\n"
        "training images, but may fail with no warning on other scanners, sequences and diseases.\n"
        "That check keeps layout statistics of some training images, and a knn or svm member\n"
        "keeps their feature vectors.\n"
    )
