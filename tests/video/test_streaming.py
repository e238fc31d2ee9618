import csv
import json
import signal
from pathlib import Path

import cv2
import numpy as np
import pytest
from clips import write_clip
from handmade import PRIMARY, chances, halves, write_findings
from samples import picture

from cel_edge import Classifier, OutputError, Steadier
from cel_edge.inference.prediction import FIELDS
from cel_edge.results.advice import Advice
from cel_edge.system.files import locked
from cel_edge.video import stream_video

LEFT, RIGHT = halves(200, 40), halves(40, 200)


def rows_of(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.mark.parametrize("name", ["in.avi", "in.mp4", pytest.param("né:w.mkv", marks=pytest.mark.posix)])
def test_a_file_gives_every_frame_in_order(run, handmade, film, name):
    path = film([LEFT] * 10 + [RIGHT] * 10, name)
    result = run("stream", handmade, path, "--window", 0.45, "--threads", 2)
    rows = rows_of(result.stdout)
    exam, counts = result.stderr.splitlines()
    assert (result.exit_code, counts) == (0, "20 frames: 20 ok")
    assert exam.startswith("Whole exam: uncertain, ")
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
        ("in.avi -o new.mp4 --video new.mp4", "not written as .mp4"),
        ("in.avi -o in.avi --overwrite", "not written as .avi"),
        ("in.avi -o new.json", "or a .jsonl file"),
        ("in.avi -o old.jsonl/new --video old.mp4 --overwrite", "cannot be written"),
        ("in.avi -o . --video old.mp4 --overwrite", "is a folder"),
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


@pytest.mark.posix
def test_a_full_disk_leaves_whole_rows(classifier, film, tmp_path, small_disk):
    path, rows = film([LEFT] * 20), tmp_path / "rows.jsonl"
    with small_disk(2000), pytest.raises(OutputError, match="cannot be written"):
        stream_video(classifier, path, rows)
    assert 0 < len(rows_of(rows.read_text())) < 20


def test_a_second_run_on_the_same_output_is_refused(run, handmade, film, tmp_path):
    with locked(tmp_path / "out.mp4"):
        assert "another run" in run("stream", handmade, film([LEFT]), "--video", tmp_path / "out.mp4").stderr


def test_a_name_that_ends_in_csv_gets_csv(run, film, tmp_path):
    model, path = write_findings(tmp_path / "findings"), film([halves(255, 0)] * 3 + [halves(255, 255)])
    result = run("stream", model, path, "-o", tmp_path / "rows.csv", "--video", tmp_path / "out.avi")
    *_, last = csv.DictReader((tmp_path / "rows.csv").read_text().splitlines())
    names = (
        "frame",
        "time",
        "present(right)",
        "steady_present(right)",
        "steady_status(left)",
        "steady_status",
    )
    assert [last[name] for name in names] == ["3", "0.3", "1", "0", "ok", "uncertain"]
    assert "Whole exam: uncertain, left 0.98; uncertain: right 0.98 (4 frames" in result.stderr


def test_a_dicom_clip_is_a_video_with_the_answers_that_predict_gives(run, handmade, play, tmp_path):
    clip = write_clip(tmp_path / "IM1", [(200, 40), (250, 0), (190, 60)], FrameTime=50)
    result = run("stream", handmade, clip, "--video", tmp_path / "out.mp4")
    rows, listed = rows_of(result.stdout), rows_of(run("predict", handmade, clip, "--format", "jsonl").stdout)
    assert [row["time"] for row in rows] == [0, 0.05, 0.1]
    assert [{name: row[name] for name in listed[0]} for row in rows] == listed
    assert [frame[-1, 0, 0] for frame in play(tmp_path / "out.mp4")] == pytest.approx([200, 250, 190], abs=8)
    assert "Whole exam: ok, left 0.99 (3 frames, best: frame 1)" in result.stderr
    whole = run("predict", handmade, clip, "--per", "file", "--format", "jsonl").stdout
    assert rows_of(run("stream", handmade, clip, "--per", "file").stdout) == rows_of(whole)


@pytest.mark.parametrize("ending", ["cut off", "stopped"])
def test_a_file_that_is_not_read_to_its_end_gives_no_answer_for_the_exam(
    run, handmade, film, monkeypatch, ending
):
    path = film([LEFT] * 40)
    if ending == "cut off":
        path.write_bytes(path.read_bytes()[:-3000])
    else:
        monkeypatch.setattr(Advice, "add", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    result = run("stream", handmade, path, "--per", "file")
    assert [(row["status"], row["label"]) for row in rows_of(result.stdout)] == [("error", None)]
    assert "Whole exam" not in result.stderr


def test_the_first_frames_of_a_file_are_not_the_whole_exam(run, handmade, film):
    path = film([LEFT] * 10)
    assert "Whole exam" not in run("stream", handmade, path, "--frames", 5).stderr
    assert "Whole exam: ok" in run("stream", handmade, path, "--frames", 50).stderr
    refused = run("stream", handmade, path, "--frames", 5, "--per", "file")
    assert (refused.exit_code, refused.stdout) == (2, "")


def test_wide_frames_that_are_unfamiliar_have_drifted_and_are_sent_to_crop(run, film):
    noise = np.random.default_rng(0).integers(0, 256, (8, 28, 56), np.uint8)
    result = run("stream", "fashion-mnist", film(list(noise)), "--per", "file")
    assert (result.exit_code, rows_of(result.stdout)[0]["status"]) == (0, "unfamiliar")
    assert "Drift: " in result.stderr
    assert "--crop" in result.stderr
