import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from handmade import PRIMARY, chances, halves
from samples import picture

from cel_edge import Classifier, OutputError, Steadier
from cel_edge.results.rows import FIELDS
from cel_edge.video import stream_video

LEFT, RIGHT = halves(200, 40), halves(40, 200)


def rows_of(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.mark.parametrize("name", ["in.avi", "in.mp4", "né:w.mkv"])
def test_a_file_gives_every_frame_in_order(run, handmade, film, name):
    path = film([LEFT] * 10 + [RIGHT] * 10, name)
    result = run("stream", handmade, path, "--window", 0.45, "--threads", 2)
    rows = rows_of(result.stdout)
    assert (result.exit_code, result.stderr) == (0, "20 frames: 20 ok\n")
    assert tuple(rows[0])[: len(FIELDS)] == FIELDS
    assert [(r["path"], r["frame"], r["time"], r["dropped"]) for r in rows] == [
        (str(path), n, n / 10, 0) for n in range(20)
    ]
    assert [row["label"] for row in rows] == ["left"] * 10 + ["right"] * 10
    assert [row["steady_label"] for row in rows] == ["left"] * 12 + ["right"] * 8
    assert [row["steady_status"] for row in rows] == ["ok"] * 10 + ["uncertain"] * 3 + ["ok"] * 7
    assert rows[0]["confidence"] == pytest.approx(chances(PRIMARY, 200, 40)[0], abs=0.002)
    assert len(rows_of(run("stream", handmade, path, "--frames", 3).stdout)) == 3


@pytest.mark.parametrize(
    ("name", "fault"), [("in.avi", "cut"), ("in.mkv", "cut"), ("in.avi", "hole"), ("in.mp4", "hole")]
)
def test_a_broken_file_is_not_passed_off_as_complete(run, handmade, film, play, tmp_path, name, fault):
    path = film(list(np.random.default_rng(0).integers(0, 256, (40, 64, 64), np.uint8)), name)
    content = path.read_bytes()
    half = len(content) // 2
    path.write_bytes(
        content[:half] + (b"" if fault == "cut" else bytes(half // 4) + content[half * 5 // 4 :])
    )
    result = run("stream", handmade, path, "--threads", 2, "--video", tmp_path / "out.mp4")
    *rows, last = rows_of(result.stdout)
    assert result.exit_code == 1
    assert [row["frame"] for row in rows] == list(range(len(play(path)) - 1))
    assert (last["status"], last["frame"], last["steady_label"]) == ("error", None, None)
    assert "ends early" in last["error"]
    assert last["error"] in result.stderr
    assert len(play(tmp_path / "out.mp4")) == len(rows)


def test_a_file_without_a_length_says_so(run, handmade, tmp_path):
    (path := tmp_path / "raw.mjpeg").write_bytes(cv2.imencode(".jpg", LEFT)[1].tobytes() * 4)
    result = run("stream", handmade, path)
    assert [row["time"] for row in rows_of(result.stdout)] == [0, 0.04, 0.08, 0.12]
    assert "does not state its length" in result.stderr


@pytest.mark.parametrize("crop", ["square", "420,0,1080,1080"])
def test_an_otoscope_on_a_wide_canvas_is_cropped(run, handmade, film, crop):
    canvas = np.zeros((1080, 1920, 3), np.uint8)
    cv2.circle(canvas, (960, 540), 520, (70, 90, 170), -1)  # the eardrum
    cv2.circle(canvas, (740, 600), 190, (235, 240, 250), -1)  # its cone of light
    canvas[:, 1520:] = 255  # the camera's menu
    path = film([canvas] * 2)
    grey = cv2.cvtColor(canvas, cv2.COLOR_BGR2GRAY)
    expected = chances(PRIMARY, grey[:, 420:960].mean(), grey[:, 960:1500].mean())[0]
    whole, cropped = (
        rows_of(run("stream", handmade, path, "--alpha", 0, *words).stdout)
        for words in ([], ["--crop", crop])
    )
    assert [row["steady_label"] for row in whole + cropped] == ["right", "right", "left", "left"]
    assert cropped[0]["confidence"] == pytest.approx(expected, abs=0.01)


def test_the_video_has_the_heatmap_on_the_crop(trained, film, play, tmp_path):
    classifier, rng = Classifier.load(trained, device="cpu"), np.random.default_rng(0)
    canvases = np.zeros((8, 112, 224), np.uint8)
    for canvas in canvases[:7]:
        canvas[64:92, 160:188] = picture("ring", rng)
    canvases[7] = 255
    rows, video = tmp_path / "new/rows.jsonl", tmp_path / "other/out.avi"
    counts = stream_video(classifier, film(list(canvases)), rows, video=video, crop=(160, 64, 28, 28))
    colour = np.ptp(play(video), axis=-1)
    statuses = [row["status"] for row in rows_of(rows.read_text())]
    assert (counts.total(), statuses[-1]) == (8, "unfamiliar")
    assert colour[statuses.index("ok"), 64:92, 160:188].mean() > 30
    assert colour[:, 40:, :144].max() < 10
    assert colour[-1, 40:].max() < 10


@pytest.mark.parametrize("name", ["out.mp4", "out.avi"])
def test_ctrl_c_leaves_whole_rows_and_a_video_that_plays(
    run, handmade, film, play, tmp_path, monkeypatch, name
):
    add = Steadier.add

    def interrupt(self, prediction, time):
        if time > 0.65:
            raise KeyboardInterrupt
        return add(self, prediction, time)

    monkeypatch.setattr(Steadier, "add", interrupt)
    rows, video = tmp_path / "rows.jsonl", tmp_path / name
    assert run("stream", handmade, film([LEFT] * 20), "-o", rows, "--video", video).exit_code == 130
    assert len(rows_of(rows.read_text())) == len(play(video)) == 7


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("in.avi -o old.jsonl", "already exists"),
        ("in.avi -o new.jsonl --video old.mp4", "already exists"),
        ("in.avi --video ./in.avi --overwrite", "is the source"),
        ("in.avi -o new.mp4 --video new.mp4", "the other output"),
        ("in.avi -o old.jsonl/new --video old.mp4 --overwrite", "cannot be written"),
        ("in.avi -o . --video old.mp4 --overwrite", "cannot be written"),
        ("in.avi --video new.gif", "must end in"),
        ("in.avi -o old.jsonl --overwrite --crop 0,0,99,99", "outside the 32×32"),
        ("old.mp4 -o old.jsonl --overwrite", "gives no frames"),
        ("none.avi -o new.jsonl", "none.avi: no such file"),
        (". -o new.jsonl", "cannot be read"),
        ("still.png", "cel-edge predict"),
        ("in.avi --timeout 0", "timeout must be"),
        ("in.avi --frames 0", "frames must be"),
    ],
)
def test_a_refusal_changes_no_file(run, handmade, film, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    film([LEFT] * 2)
    cv2.imwrite("still.png", LEFT)
    for name in ("old.jsonl", "old.mp4"):
        Path(name).write_text("precious")
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    result = run("stream", handmade, *words.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == before


def test_overwrite_replaces_both_outputs(classifier, film, play, tmp_path):
    rows, video = tmp_path / "rows.jsonl", film([RIGHT] * 9, "out.mp4")
    rows.write_text("old\n" * 999)
    assert stream_video(classifier, film([LEFT]), rows, video=video, overwrite=True) == {"ok": 1}
    assert len(rows_of(rows.read_text())) == len(play(video)) == 1


@pytest.mark.parametrize("name", ["out.mp4", "out.avi"])
def test_a_video_that_outgrows_the_disk_is_an_error(classifier, film, tmp_path, name):
    resource = pytest.importorskip("resource")
    path = film(list(np.random.default_rng(0).integers(0, 256, (40, 256, 256), np.uint8)))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        with pytest.raises(OutputError, match="not written to its end"):
            stream_video(classifier, path, tmp_path / "rows.jsonl", video=tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
