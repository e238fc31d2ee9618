import json
import os
import signal
import subprocess
import sys
import threading
import time

import cv2
import numpy as np
import pytest
from handmade import PRIMARY, chances, halves

from cel_edge import DataError, VideoError
from cel_edge.results.advice import Advice
from cel_edge.video import live, stream_video


class Camera:
    """Gives one frame, and then as many as `let` allows. Frame n has the shade 10 n on its left."""

    def __init__(self, frames):
        self.frames, self.asked, self.allowed = frames, 0, 1
        self.change, self.released = threading.Condition(), False

    def let(self, more):
        """Returns once the reader has them all."""
        with self.change:
            self.allowed += more
            self.change.notify_all()
            assert self.change.wait_for(lambda: self.asked > self.allowed or self.released, 30)

    def read(self):
        with self.change:
            self.asked += 1
            self.change.notify_all()
            self.change.wait_for(lambda: self.asked <= self.allowed, 30)
        return self.asked <= self.frames, cv2.cvtColor(halves(10 * self.asked - 10, 100), cv2.COLOR_GRAY2BGR)

    def release(self):
        with self.change:
            self.released = True
            self.change.notify_all()

    def isOpened(self):
        return True

    length = 0

    def get(self, setting):
        return self.length if setting == cv2.CAP_PROP_FRAME_COUNT else 0


@pytest.fixture
def camera(monkeypatch):
    camera = Camera(frames=21)
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: camera)
    monkeypatch.setattr(live, "_GRACE", 0)
    yield camera
    camera.let(1)


def test_a_slow_classifier_gets_the_newest_frame_and_counts_the_rest(
    classifier, camera, monkeypatch, capsys, caplog
):
    answer = classifier.answer
    monkeypatch.setattr(classifier, "answer", lambda *a, **k: camera.let(5) or answer(*a, **k))
    camera.length = 21  # a recording behind an address, which is not opened a second time
    with pytest.raises(VideoError, match=r"^rtsp://127.0.0.1: went away"):
        stream_video(classifier, "rtsp://me:secret@127.0.0.1/live")
    out = capsys.readouterr().out
    *rows, last = map(json.loads, out.splitlines())
    assert [(row["frame"], row["dropped"]) for row in rows] == [(0, 0), (5, 4), (10, 8), (15, 12), (20, 16)]
    expected = [chances(PRIMARY, shade, 100)[0] for shade in range(0, 201, 50)]
    assert [row["probabilities"]["left"] for row in rows] == pytest.approx(expected, abs=1e-5)
    assert (np.diff([row["time"] for row in rows]) > 0).all()
    assert (last["status"], last["steady_status"], last["steady_label"]) == ("error", "error", None)
    assert "Dropped 16 of 21 frames" in caplog.text
    assert "secret" not in out
    assert camera.released


def test_a_camera_that_stalls_is_an_error(classifier, camera, monkeypatch, capsys):
    # The first frame is there before the timeout starts to run.
    monkeypatch.setattr(live._Reader, "start", lambda self: threading.Thread.start(self) or camera.let(0))
    with pytest.raises(VideoError, match="camera 0: stalled"):
        stream_video(classifier, 0, timeout=0.01)
    assert [json.loads(line)["status"] for line in capsys.readouterr().out.splitlines()] == ["ok", "error"]


def test_a_camera_that_never_starts_is_an_error(classifier, camera, tmp_path):
    camera.allowed = 0
    with pytest.raises(DataError, match="camera 0: no frame in"):
        stream_video(classifier, 0, tmp_path / "rows.jsonl", timeout=0.01)
    assert not (tmp_path / "rows.jsonl").exists()


def test_a_camera_opens_on_the_calling_thread_and_may_take_longer_than_the_timeout(
    classifier, camera, monkeypatch
):
    openers = []

    def slow_to_open(*_):
        openers.append(threading.current_thread())
        time.sleep(0.2)
        return camera

    monkeypatch.setattr(cv2, "VideoCapture", slow_to_open)
    monkeypatch.setattr(live._Reader, "start", lambda self: threading.Thread.start(self) or camera.let(0))
    assert stream_video(classifier, 0, timeout=0.01, frames=1) == {"ok": 1}
    assert openers == [threading.current_thread()]


class Connection(Camera):
    """Gives one frame, and ends once that has been classified. With no `shade` it is refused."""

    def __init__(self, shade, classified):
        super().__init__(1)
        self.shade, self.classified = shade, classified

    def isOpened(self):
        return self.shade is not None

    def read(self):
        self.asked += 1
        if self.asked > 1:
            self.classified.acquire(timeout=60)
        return self.asked == 1, cv2.cvtColor(halves(self.shade, 100), cv2.COLOR_GRAY2BGR)


@pytest.fixture
def connections(classifier, monkeypatch):
    """Set what each attempt to connect finds. Those after the last are refused."""
    shades, classified, answer = [], threading.Semaphore(0), classifier.answer
    monkeypatch.setattr(
        cv2, "VideoCapture", lambda *_: Connection(shades.pop(0) if shades else None, classified)
    )
    monkeypatch.setattr(classifier, "answer", lambda *a, **k: classified.release() or answer(*a, **k))
    monkeypatch.setattr(live, "_RETRY", 0.01)
    return shades


def test_a_stream_that_comes_back_in_time_goes_on_with_a_note(classifier, connections, capsys, caplog):
    connections.extend([250, None, None, 0, 250])
    stream_video(classifier, "rtsp://me:secret@127.0.0.1/live", timeout=60, frames=3)
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(row["frame"], row["label"]) for row in rows] == [(0, "left"), (1, "right"), (2, "left")]
    assert caplog.text.count("rtsp://127.0.0.1: reconnected after") == 2


def test_a_stream_that_stays_away_ends_with_an_error_row(classifier, connections, capsys):
    connections.append(250)
    with pytest.raises(VideoError, match="went away"):
        stream_video(classifier, "rtsp://127.0.0.1/live", timeout=1)
    assert [json.loads(line)["status"] for line in capsys.readouterr().out.splitlines()] == ["ok", "error"]


def test_ctrl_c_ends_an_exam_with_a_camera_and_gives_its_answer(run, handmade, camera, monkeypatch):
    monkeypatch.setattr(Advice, "add", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    result = run("stream", handmade, 0, "--per", "file")
    row = json.loads(result.stdout)
    assert (result.exit_code, row["path"], row["label"], row["frames"]) == (130, "camera 0", "right", 1)
    assert "Whole exam: ok, right" in result.stderr


def test_a_pipeline_without_gstreamer_says_so(run, handmade, monkeypatch):
    monkeypatch.setattr(cv2.videoio_registry, "hasBackend", lambda _: False)
    assert "this OpenCV has no GStreamer" in run("stream", handmade, "videotestsrc ! appsink").stderr


@pytest.mark.posix
def test_a_pipe_is_live_and_may_end(classifier, film, tmp_path, capsys):
    content = film([halves(200, 40)] * 29 + [halves(40, 200)]).read_bytes()
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    counts = stream_video(classifier, pipe)
    last = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert (last["frame"], last["label"], last["dropped"]) == (29, "right", 30 - counts["ok"])


def command(*words, **options):
    return subprocess.Popen([sys.executable, "-m", "cel_edge", "stream", *map(str, words)], **options)


@pytest.mark.posix
def test_a_signal_leaves_whole_rows_and_a_video_that_plays(handmade, film, play, tmp_path):
    content, video = film([halves(200, 40)] * 200).read_bytes(), tmp_path / "out.mp4"
    with command(handmade, "-", "--video", video, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.daemon = True
        watchdog.start()
        lines = []
        process.stdin.write(content)
        process.stdin.flush()
        # These rows come while the pipe is still open, so they were flushed.
        while not lines or json.loads(lines[-1])["frame"] < 190:
            lines.append(process.stdout.readline())
        process.send_signal(signal.SIGTERM)
        lines += process.stdout.readlines()
        assert process.wait() == 130
        watchdog.cancel()
    assert {json.loads(line)["label"] for line in lines} == {"left"}
    assert len(lines) - len(play(video)) in (0, 1)


def test_an_address_that_fails_is_not_quoted_even_by_opencv(handmade):
    with command(handmade, "nothing://me:secret@127.0.0.1/?key=secret", stderr=subprocess.PIPE) as process:
        messages = process.stderr.read()
    assert b"nothing://127.0.0.1: gives no frames" in messages
    assert b"secret" not in messages
