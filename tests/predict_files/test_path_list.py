import io
import json
import os
import subprocess
import sys
import threading

import cv2
import pytest
from handmade import halves

from cel_edge import DataError
from cel_edge.predict_files import path_list
from cel_edge.predict_files.path_list import read_paths


@pytest.mark.parametrize("per", [[], ["--per", "folder"]])
def test_a_host_that_sends_one_path_gets_that_paths_row(handmade, tmp_path, per):
    sent = [] if per else [(tmp_path / "mistyped.png", None)]
    for number in range(8):
        (folder := tmp_path / str(number)).mkdir()
        cv2.imwrite(str(folder / "a.png"), halves(250, 0) if number % 2 else halves(0, 250))
        sent.append((folder if per else folder / "a.png", "left" if number % 2 else "right"))
    words = [
        sys.executable,
        "-m",
        "cel_edge",
        "predict",
        handmade,
        "-",
        "--format",
        "jsonl",
        "--threads",
        "2",
    ]
    with subprocess.Popen([*words, *per], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        try:
            for path, label in sent:
                process.stdin.write(os.fsencode(path) + b"\n")
                process.stdin.flush()
                row = json.loads(process.stdout.readline())
                assert (row["path"], row["label"]) == (str(path), label)
        finally:
            watchdog.cancel()


@pytest.mark.posix
def test_a_list_that_is_all_there_has_no_pause_whatever_the_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(path_list, "_CHUNK", 5)
    (tmp_path / "list").write_bytes("\ufeffone.png\r\n\n耳/two.png\nthree.png".encode())
    with (tmp_path / "list").open("rb") as stream:
        assert list(read_paths(stream)) == ["one.png", "耳/two.png", "three.png"]


@pytest.mark.parametrize("content", ["a.png\n".encode("utf-16"), b"x" * 200_000], ids=["utf-16", "endless"])
def test_what_is_no_list_of_paths_is_refused(content):
    with pytest.raises(DataError, match="list of paths in UTF-8"):
        list(read_paths(io.BytesIO(content)))


def test_a_name_that_is_not_utf8_is_a_path_or_on_windows_a_clear_error():
    paths = read_paths(io.BytesIO("é.png\n".encode("cp1252")))
    if sys.platform == "win32":
        with pytest.raises(DataError, match="UTF-8"):
            next(paths)
    else:
        assert os.fsencode(next(paths)) == b"\xe9.png"
