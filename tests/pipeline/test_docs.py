"""The manual's examples run, and its links lead somewhere."""

import re
import shutil

import pytest

from bt_jax.pipeline.checks import check_config
from bt_jax.pipeline.config import load_config
from tests.commands import ROOT, read_csv

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CONFIG, PYTHON = re.findall(r"```python\n(.*?)```", (ROOT / "docs/commands.md").read_text(), re.S)


def test_the_config_of_your_own(tmp_path):
    (tmp_path / "mine.py").write_text(CONFIG)
    config = load_config(str(tmp_path / "mine.py"), {"grids.svm.C": "1,10,100"})
    check_config(config)
    assert (config.extractors, config.grids.svm.C) == ("cnn,texture", (1.0, 10.0, 100.0))


def test_the_python_example(cnn_run, tmp_path, monkeypatch, capsys):
    row = read_csv(cnn_run / "predictions.csv")[0]
    shutil.copytree(cnn_run, tmp_path / "runs" / "example")
    shutil.copy(row["path"], tmp_path / "scan.png")
    monkeypatch.chdir(tmp_path)
    exec(PYTHON, {})
    assert capsys.readouterr().out.startswith(row["predicted"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
