"""`audit`: tells a researcher whether their data can be trusted."""

from dataclasses import asdict
from pathlib import Path

from bt_jax.commands.outputs import protect_folder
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
    signs = {"groups.csv": b"picture,group", "report.html": b"<title>Data audit"}
    found = [
        sign in (output / name).read_bytes()
        for name, sign in signs.items()
        if (output / name).is_file()
    ]
    manifests = [file.name for file in output.glob(f"{inheritance.STEM}*.csv")]
    protect_folder(output, [*signs, *manifests], paths, may_replace=any(found) and all(found))


def _write_groups(pool: Pool, path: Path) -> None:
    columns: dict[str, list] = {
        "label": pool.class_names(),
        "picture": pool.groups.picture.tolist(),
        "group": pool.groups.group.tolist(),
    }
    write_row_table(path, pool.rows, columns)
