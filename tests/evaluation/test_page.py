import base64
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import cv2
import matplotlib
import numpy as np
import pytest
from handmade import write_handmade
from samples import CLASSES, write_set

from cel_edge import Classifier, OutputError
from cel_edge.evaluation import evaluate
from cel_edge.inference.heatmaps import overlay

pytestmark = pytest.mark.filterwarnings("error")  # such as matplotlib's about a missing glyph

NAMES = ("<img src=x>&amp;", r"_$\frac$", "肺炎")
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.text, self.links = source, "", []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def files(self, kind):
        return [base64.b64decode(link.split(",")[1]) for link in self.links if f"image/{kind}" in link[:20]]


@pytest.fixture
def awkward(altered, tmp_path):
    """A model and a set with awkward names, an image under the wrong label and an unreadable one.

    Windows allows no such names.
    """
    data = write_set(tmp_path / "ward-7", 6, seed=3, noise=15)
    shutil.move(
        max(data.glob("ring/*"), key=lambda p: cv2.imread(str(p)).std()), data / "down" / "<b>slip.png"
    )
    (data / "ring" / "broken.png").write_bytes(b"not a picture")
    for old, new in zip(CLASSES, NAMES, strict=True):
        (data / old).rename(data / new)
    return altered(classes=NAMES), data


@pytest.mark.posix
def test_the_page_is_whole_and_names_stay_text(run, awkward, tmp_path):
    settings = list(dict.items(matplotlib.rcParams))  # reading them by key would import pyplot
    done = run("evaluate", *awkward, "--report", tmp_path / "new" / "report.html")
    page = Page((tmp_path / "new" / "report.html").read_text("utf-8"))
    assert done.exit_code == 1
    assert all(link.startswith("data:image/") for link in page.links)
    assert len(page.files("svg")) == 6
    for words in (*NAMES, "<b>slip.png", "broken.png", "holds patients' images"):
        assert words in page.text
    assert "holds patients' images" in done.stderr
    assert list(dict.items(matplotlib.rcParams)) == settings


@pytest.mark.posix
def test_the_most_confident_error_comes_first_with_its_heatmap(awkward, tmp_path):
    model, data = awkward
    evaluate(model, data, report=tmp_path / "report.html")
    section = Page((tmp_path / "report.html").read_text("utf-8").split("The most confident errors")[1])
    classifier = Classifier.load(model, keep_unfamiliar=True)
    rows = classifier.predict_many(sorted(data.glob("*/*.png")), heatmap=True)
    wrong = [row for row in rows if row.label and row.label != Path(row.path).parent.name]
    worst = max(wrong, key=lambda row: row.confidence)
    assert re.search(r"Confidence (\S+),", section.text)[1] == f"{worst.confidence:.3f}"
    shown = [cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR) for file in section.files("jpeg")]
    assert len(shown) == 2 * len(wrong)
    original = cv2.resize(
        cv2.imdecode(np.fromfile(worst.path, np.uint8), cv2.IMREAD_COLOR), shown[0].shape[:2]
    )
    assert cv2.absdiff(shown[0], original).mean() < 3
    assert cv2.absdiff(shown[1], overlay(original, worst.heatmap)[..., ::-1].copy()).mean() < 3


@pytest.mark.posix
def test_without_images_nothing_is_of_a_patient(run, awkward, tmp_path):
    done = run("evaluate", *awkward, "--report", tmp_path / "report.html", "--no-images")
    page = Page((tmp_path / "report.html").read_text("utf-8"))
    assert len(page.links) == len(page.files("svg")) == 6
    assert not any(b"<image" in svg for svg in page.files("svg"))
    assert not re.search(r"\.png|patient-|ward-7", page.source)
    assert "1 image that could not be read" in page.text
    assert "holds patients'" not in page.text + done.stderr


def test_a_hundred_classes(tmp_path, write_halves, monkeypatch):
    classes, matrix = (
        tuple(f"kind {n:02}" for n in range(100)),
        [np.linspace(9, 0, 100), np.linspace(0, 9, 100)],
    )
    monkeypatch.setattr("handmade.CONTRARY", matrix)
    model = write_handmade(tmp_path / "model", classes=classes, primary=matrix, alpha=None)
    data = write_halves({f"{name}/a.png": (200, n) for n, name in enumerate(classes)})
    assert evaluate(model, data, report=tmp_path / "report.html").accuracy.value == 0.01
    page = Page((tmp_path / "report.html").read_text("utf-8"))
    for words in ("Commonest errors", "10 classes with the lowest AUC", "no heatmaps", "kind 99"):
        assert words in " ".join(page.text.split())
    assert len(page.files("jpeg")) == 10 * 2 + 12


def test_a_single_image(handmade, write_halves, tmp_path):
    evaluate(handmade, write_halves({"left/a.png": (255, 0)}), report=tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text("utf-8"))
    assert "no error" in page.text
    assert not re.search(r"\b(nan|None|ROC)\b", page.text)


@pytest.mark.parametrize(
    ("name", "overwrite", "cause"),
    [
        ("old.html", False, "pass `overwrite=`"),
        ("labels.csv", True, "ends in .html"),
        ("r.pdf", False, "ends in .html"),
        (".", True, "is a folder"),
        ("old.html/new.html", True, "cannot be written"),
        pytest.param("x" * 300 + ".html", False, "cannot be written", marks=pytest.mark.posix),
    ],
)
def test_a_bad_path_fails_before_the_work(tmp_path, name, overwrite, cause):
    for kept in ("old.html", "labels.csv"):
        (tmp_path / kept).write_text("kept")
    with pytest.raises(OutputError, match=cause):
        evaluate("no model", "no data", report=tmp_path / name, overwrite=overwrite)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept", "kept"]


def test_a_report_is_replaced_whole_or_not_at_all(run, handmade, write_halves, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    report = tmp_path / "out" / "report.html"
    report.parent.mkdir()
    report.write_text("kept")
    command = (
        "evaluate",
        handmade,
        write_halves({"left/a.png": (255, 0)}),
        "--report",
        report,
        "--overwrite",
    )
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        assert run(*command).exit_code == 2
    assert [path.read_text() for path in report.parent.iterdir()] == ["kept"]
    assert run(*command).exit_code == 0
    assert report.read_text("utf-8").endswith("</html>")


def test_a_missing_extra_fails_before_the_work(run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    done = run("evaluate", "no model", "no data", "--report", tmp_path / "report.html")
    assert (done.exit_code, "needs the report extra" in done.stderr) == (2, True)


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium or Chrome")
@pytest.mark.posix
def test_a_browser_shows_every_picture(awkward, tmp_path):
    report, probe = tmp_path / "report.html", tmp_path / "probe.html"
    evaluate(*awkward, report=report)
    # The page forbids scripts, so the one that inspects it goes ahead of that rule.
    script = """<script>onload = () => document.body.textContent = [
        [...document.images].filter(image => image.naturalWidth && image.width > 40).length,
        document.documentElement.scrollWidth <= innerWidth,
        getComputedStyle(document.querySelector(".cards")).display]</script>"""
    source = report.read_text("utf-8")
    probe.write_text(source.replace('<meta name="viewport"', f'{script}<meta name="viewport"'), "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " --no-sandbox"
    command = [BROWSER, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", probe.as_uri()]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    assert f"<body>{len(Page(source).links)},true,grid</body>" in shown
