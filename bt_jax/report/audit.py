"""The page that `audit` writes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bt_jax.report.page import image_uri, write_page


def write_audit_page(path: Path, audit: Mapping[str, Any], files: Mapping[str, str]) -> None:
    """`audit` has the fields of `bt_jax.data.audit.Audit`, and `files` says what each file is."""
    write_page(path, "audit.html", **audit, files=files, image_uri=image_uri)
