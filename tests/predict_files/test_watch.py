import json
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import cv2
import pytest
from clips import LEFT, RIGHT, write_clip
from handmade import halves

from cel_edge import Classifier
from cel_edge.predict_files import arrivals, predict_files
from cel_edge.predict_files.arrivals import Arrivals

pytest.importorskip(
    "watchfiles", reason="needs the watch extra, which Wine 8 cannot load", exc_type=ImportError
)


def png(pair):
    return cv2.imencode(".png", halves(*pair))[1].tobytes()


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


@pytest.fixture
def output(tmp_path):
    return tmp_path / "rows.jsonl"


def wait_for(output, count):
    """The name and label of each row, once there are `count`."""
    deadline = time.monotonic() + 120
    while (content := output.read_bytes() if output.exists() else b"").count(b"\n") < count:
        assert time.monotonic() < deadline, content
        time.sleep(0.02)
    return [(Path(row["path"]).name, row["label"]) for row in map(json.loads, content.splitlines())]


@pytest.fixture
def watching(handmade, inbox, output, monkeypatch):
    monkeypatch.setattr(arrivals, "SETTLE", 0.1)

    @contextmanager
    def watching(folder=inbox):
        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            classifier = Classifier.load(handmade, threads=2)
            counts = pool.submit(predict_files, classifier, [folder], output, watch=True, stop=stop)
            try:
                yield
            finally:
                stop.set()
                counts.result()

    return watching


def test_files_get_one_row_each_in_any_order_of_names_and_across_a_restart(
    watching, inbox, output, monkeypatch
):
    (inbox / "m.png").write_bytes(png(LEFT))
    with watching():
        wait_for(output, 1)
        (inbox / "notes.txt").write_text("no image")
        (inbox / ".hidden.png").write_bytes(png(LEFT))
        (inbox / "a.png").write_bytes(png(RIGHT))
        wait_for(output, 2)
        write_clip(inbox.parent / "study" / "IM1", [LEFT] * 3).parent.rename(inbox / "study")
        wait_for(output, 3)
    (inbox / "a.png").unlink()
    (inbox / "0.png").write_bytes(png(RIGHT))
    monkeypatch.chdir(inbox.parent)
    with watching("inbox"):
        wait_for(output, 4)
        (inbox / "m.png").write_bytes(png(RIGHT) + b"\0")
        rows = wait_for(output, 5)
    assert rows == [
        ("m.png", "left"),
        ("a.png", "right"),
        ("IM1", "left"),
        ("0.png", "right"),
        ("m.png", "right"),
    ]


def test_a_writer_that_pauses_gets_no_row_for_half_a_file(watching, inbox, output, monkeypatch):
    monkeypatch.setattr(arrivals, "PATIENCE", 600)
    content = png(LEFT)
    with watching():
        with (inbox / "slow.png").open("wb", buffering=0) as file:
            file.write(content[:60])
            (inbox / "broken.png").write_bytes(content[:70])
            for count, name in enumerate(["x.png", "y.png"], start=1):  # by now both have been tried
                (inbox / name).write_bytes(png(RIGHT))
                wait_for(output, count)
            file.write(content[60:])
        wait_for(output, 3)
        monkeypatch.setattr(arrivals, "PATIENCE", 0)
        rows = wait_for(output, 4)
    assert rows == [("x.png", "right"), ("y.png", "right"), ("slow.png", "left"), ("broken.png", None)]


def test_a_file_is_read_only_once_it_has_stopped_changing_under_its_final_name(inbox):
    found = Arrivals([str(inbox), f"{inbox}{os.sep}."], set())
    (inbox / "a.png.part").write_bytes(png(LEFT))
    (inbox / "b.png").write_bytes(png(LEFT))
    found.scan(0)
    assert found.settled(0.9) == []
    os.utime(inbox / "b.png", (5, 5))  # a copy that fills the space which it reserved
    assert found.settled(1.0) == found.settled(1.9) == []
    assert [Path(each.path).name for each in found.settled(2.0)] == ["b.png"]
    (inbox / "b.png").unlink()
    assert found.settled(3) == []


def test_files_that_have_gone_are_forgotten_unless_the_whole_folder_has(inbox):
    done = set()
    found = Arrivals([str(inbox)], done)
    for name in ("a.png", "b.png"):
        (inbox / name).write_bytes(png(LEFT))
    found.scan(0)
    for arrival in found.settled(1):
        found.finish(arrival)
    (inbox / "a.png").unlink()
    found.scan(2)
    assert len(done) == 1
    shutil.rmtree(inbox)
    found.scan(3)
    assert (len(done), found.settled(99)) == (1, [])


@pytest.mark.posix
def test_the_command_carries_on_after_a_kill_and_ends_well_on_sigterm(handmade, inbox, output):
    words = [sys.executable, "-m", "cel_edge", "predict", handmade, inbox, "--watch", "-o", output]
    for count, (name, stop, status) in enumerate([("b.png", "kill", -9), ("a.png", "terminate", 0)], start=1):
        (inbox / name).write_bytes(png(LEFT))
        with subprocess.Popen(words) as process:
            try:
                wait_for(output, count)
            finally:
                getattr(process, stop)()
            assert process.wait(120) == status
    assert wait_for(output, 2) == [("b.png", "left"), ("a.png", "left")]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nowhere"], "is not a folder"),
        (["--per", "study"], "a row for each file"),
        (["--scheduler", "x"], "takes no"),
    ],
)
def test_what_cannot_be_watched_is_refused(handmade, inbox, run, words, message):
    result = run("predict", handmade, inbox, "--watch", *words)
    assert result.exit_code == 2
    assert message in result.stderr
