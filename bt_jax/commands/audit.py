"""`audit`: tells a researcher whether their data can be trusted."""

from dataclasses import asdict
from pathlib import Path

from bt_jax import runs
from bt_jax.core.errors import UserError
from bt_jax.core.store import Store, cache_folder
from bt_jax.core.tables import write_row_table
from bt_jax.data.audit import audit, inheritance
from bt_jax.data.audit.pool import Pool, read_pool
from bt_jax.report.audit import write_audit_page


def run(
    paths: list[str], output: Path, *, series: str | None = None, skip_unreadable: bool = False
) -> None:
    paths = list({Path(path).expanduser().resolve(): path for path in paths}.values())
    _prepare_output(paths, output)
    pool = read_pool(paths, Store(cache_folder()), series=series, skip_unreadable=skip_unreadable)
    result = audit(pool)
    _write_groups(pool, output / "groups.csv")
    files = {
        "groups.csv": "Each image's picture, which copies share, and its group.",
        **inheritance.write_inherited(pool, output),
    }
    write_audit_page(output / "report.html", asdict(result), files)
    for summary, findings in zip(result.collections, result.findings, strict=True):
        print(summary.total.name)
        for line in [*(finding.text for finding in findings), *summary.notes]:
            print(f"  {line}")
    for name, description in files.items():
        print(f"{output / name}: {description}")
    print(f"Report: {output / 'report.html'}")


def _prepare_output(paths: list[str], output: Path) -> None:
    if not paths:
        raise UserError("audit needs data. Give one or more folders, zips or manifests.")
    runs.protect_output_folder(output, paths)
    folder = output.resolve()
    for source in (Path(path).expanduser().resolve() for path in paths):
        is_ours = source.parent == folder and source.stem.startswith(("groups", inheritance.STEM))
        if is_ours:
            raise UserError(f"--output={output} would write into {source}. Choose another folder.")
    if (folder / "metrics.json").exists():
        raise UserError(f"--output={output} holds a model's report. Choose another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"--output={output}: {error.strerror}. Choose another folder.") from None


def _write_groups(pool: Pool, path: Path) -> None:
    columns: dict[str, list] = {
        "label": pool.class_names(),
        "picture": pool.groups.picture.tolist(),
        "group": pool.groups.group.tolist(),
    }
    write_row_table(path, pool.rows, columns)
