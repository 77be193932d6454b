"""Where pretrained weights come from: a local folder, or Hugging Face."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bt_jax.core.errors import UserError
from bt_jax.core.extras import require

_FILES = ("config.json", "model.safetensors")


def weights_folder(source: str) -> Path:
    """The folder that holds a model's `config.json` and `model.safetensors`.

    `source` is a folder, or a name such as "facebook/dinov2-small". The hub is asked only for
    what its cache lacks, so a model that was fetched once works offline and never changes.
    """
    folder = Path(source).expanduser()
    if folder.is_dir():
        if missing := [name for name in _FILES if not (folder / name).is_file()]:
            raise UserError(f"{source} has no {' or '.join(missing)}. Give the model's own folder.")
        return folder
    hub = require("huggingface_hub", "pretrained")
    files = [
        hub.try_to_load_from_cache(source, name) if _is_name(source) else None for name in _FILES
    ]
    try:
        if not all(isinstance(file, str) for file in files):
            files = [hub.hf_hub_download(source, name) for name in _FILES]
    except Exception as error:  # The hub's client, and the HTTP library under it, have many.
        cause = str(error).strip().partition("\n")[0][:200]
        raise UserError(
            f"{source!r} is not a folder, and cannot be fetched from Hugging Face ({cause}). "
            f"Check the name, or give a folder that holds {' and '.join(_FILES)}."
        ) from error
    return Path(str(files[-1])).parent


@contextmanager
def reading_weights(folder: Path, name: str, example: str) -> Iterator[None]:
    """Turns what goes wrong while a network called `name` is loaded into a message."""
    damage = require("safetensors", "pretrained").SafetensorError
    try:
        yield
    except (damage, LookupError, ValueError) as error:
        raise UserError(
            f"The weights in {folder} are damaged, or do not fit {name} ({error}). "
            f"Give weights like those of {example}."
        ) from error


def _is_name(source: str) -> bool:
    return source.count("/") == 1 and source[0].isalnum()
