"""The report, as headless Chromium shows it."""

import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from tests.commands import read_csv
from tests.pipeline.settings import TEXTURE, metrics_of, train

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


class Page(HTMLParser):
    def __init__(self, report, scratch):
        super().__init__()
        if not CHROMIUM:
            pytest.skip("needs chromium")
        self.tags, self.links, self.text = set(), [], ""
        flags = [
            *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
            *("--disable-background-networking", "--disable-component-update"),
            *["--no-sandbox"] * (os.geteuid() == 0),
            *(f"--user-data-dir={scratch}/profile", "--window-size=1200,4000", "--dump-dom"),
            f"--screenshot={scratch}/page.png",
        ]
        self.feed(
            subprocess.run(
                [CHROMIUM, *flags, report.as_uri()], capture_output=True, text=True, timeout=120
            ).stdout
        )
        self.screenshot = np.asarray(Image.open(scratch / "page.png").convert("RGB"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_it_stands_alone_and_shows_the_runs_figures(any_run, tmp_path):
    page, metrics = Page(any_run / "report.html", tmp_path), metrics_of(any_run)
    expected = [f"{metrics['accuracy']:.1%}", "not a medical device", "Confusion matrix", "Wrong"]
    expected += [
        "Reliability",
        f"{metrics['calibration']['error']:.3f}",
        "Each patient",
        "Deletion",
    ]
    expected += metrics["notes"]
    expected += [*metrics["timings"], *metrics["split"]["notes"]]
    expected += ["Convergence", "LIME", "SHAP"] if "selection" in metrics else ["Training curves"]
    assert [text for text in expected if text not in page.text] == []
    assert len(page.links) > 40 and all(link.startswith("data:image/") for link in page.links)
    assert not re.search(r"\b(nan|None)\b", page.text)
    # The slices' black backgrounds, which are there only if the pictures were drawn.
    assert (page.screenshot[300:].max(2) < 20).mean() > 0.01


def test_names_stay_text_in_the_page_and_in_spreadsheets(manifest, tmp_path):
    names = {"glioma": "<script>alert(1)<script>", "notumor": "=1+1 é"}
    for label, name in names.items():
        (tmp_path / "data" / name).mkdir(parents=True)
        for i, file in enumerate(manifest.parent.glob(f"images/{label}/*")):
            shutil.copy(file, tmp_path / "data" / name / f'"><iframe {i}>.png')
    run = train(TEXTURE, tmp_path / "data", tmp_path / "run")
    page = Page(run / "report.html", tmp_path)
    assert not page.tags & {"script", "iframe"}
    assert all(text in page.text for text in [*names.values(), '"><iframe '])
    for table in ("split.csv", "predictions.csv"):
        assert {row["label"] for row in read_csv(run / table)} == {names["glioma"], "'=1+1 é"}
