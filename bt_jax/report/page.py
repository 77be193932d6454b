"""Writes a template as one self-contained page, in which users' text stays text."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from bt_jax.core.atomic import atomic


def write_page(path: Path, template: str, **values: Any) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("bt_jax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    pages.filters["thousands"] = "{:,}".format
    with atomic(path) as draft:
        page = pages.get_template(template).render(values)
        draft.write_text(page, encoding="utf-8", errors="replace")


def image_uri(pixels: np.ndarray) -> str:
    """A grey or RGB uint8 array, as the source of an <img>."""
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
