import subprocess
import sys

import cv2
import numpy as np
import pytest

from cel_edge import OutputError
from cel_edge.video.recorder import recording
from cel_edge.video.sources import Frame

KILLED = """
import os, pathlib, sys
import numpy as np
from cel_edge.video.recorder import recording
from cel_edge.video.sources import Frame
frames = [np.full((32, 32, 3), 8 * number, np.uint8) for number in range(30)]
with recording(pathlib.Path(sys.argv[1]), Frame(0, 0, frames[0], 10)) as write:
    for frame in frames:
        write(frame)
    os._exit(9)
"""


def record(path, frames):
    with recording(path, Frame(0, 0.0, frames[0], 10.0)) as write:
        for frame in frames:
            write(frame)


def shades(count):
    return [np.full((32, 32, 3), 8 * number, np.uint8) for number in range(count)]


@pytest.mark.parametrize("name", ["out.mp4", "it's [é] 5%d .AVI"])
def test_a_finished_video_is_an_ordinary_file_with_an_index(tmp_path, play, name):
    record(tmp_path / name, shades(30))
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert [frame.mean() for frame in play(tmp_path / name)] == pytest.approx(range(0, 240, 8), abs=5)
    content = (tmp_path / name).read_bytes()
    assert b"moof" not in content
    assert (b"stco" if name == "out.mp4" else b"idx1") in content
    capture = cv2.VideoCapture(str(tmp_path / name), cv2.CAP_FFMPEG)
    assert (capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)) == (30, 10)
    capture.release()


def test_a_player_that_seeks_lands_on_a_whole_picture(tmp_path, play):
    scene = cv2.resize(np.random.default_rng(0).integers(0, 256, (8, 16, 3), np.uint8), (128, 64))
    record(tmp_path / "out.mp4", [scene[:, shift : shift + 64].copy() for shift in range(60)])
    capture = cv2.VideoCapture(str(tmp_path / "out.mp4"), cv2.CAP_FFMPEG)
    capture.set(cv2.CAP_PROP_POS_FRAMES, 45)
    np.testing.assert_array_equal(capture.read()[1], play(tmp_path / "out.mp4")[45])
    capture.release()


@pytest.mark.parametrize("name", ["out.mp4", "out.avi"])
def test_a_killed_run_leaves_a_video_that_plays_and_the_next_run_tidies_up(tmp_path, play, name):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path / name], timeout=120).returncode == 9
    (left,) = tmp_path.iterdir()
    assert left.name == name or sys.platform == "win32"
    assert len(play(left)) >= 28
    (tmp_path / f".{name}.partial{name[3:]}").write_bytes(b"half of a repacked copy")
    record(tmp_path / name, shades(3))
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.posix
@pytest.mark.parametrize("name", ["out.mp4", "out.avi"])
def test_a_full_disk_is_an_error_and_leaves_a_video_that_plays(tmp_path, play, small_disk, name):
    noise = list(np.random.default_rng(0).integers(0, 256, (40, 128, 128, 3), np.uint8))
    with small_disk(60_000), pytest.raises(OutputError, match="not written to its end"):
        record(tmp_path / name, noise)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert 2 <= len(play(tmp_path / name)) < 40
