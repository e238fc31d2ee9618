import csv
import io
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from clips import LEFT, RIGHT, write_clip
from handmade import PRIMARY, chances, halves, write_findings
from samples import picture

from cel_edge import Classifier, ImageError
from cel_edge.images import ReadOptions
from cel_edge.inference.prediction import Finding, Prediction
from cel_edge.predict_files import predict_files
from cel_edge.results.heatmap_files import write_heatmaps


@pytest.fixture
def rows(run):
    def rows(*words, status=0):
        result = run("predict", *words, "--format", "jsonl")
        assert result.exit_code == status, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    return rows


def png(path, pair):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), halves(*pair))
    return path


def fields(rows, *names):
    return [tuple(row.get(name) for name in names) for row in rows]


@pytest.mark.parametrize("threads", [1, 2])
def test_dicom_and_tiff_give_a_row_for_each_frame_in_their_place(handmade, tmp_path, rows, threads):
    png(tmp_path / "in/a.png", RIGHT)
    write_clip(tmp_path / "in/b.dcm", [LEFT, RIGHT, LEFT] * 20)
    cv2.imwritemulti(str(tmp_path / "in/c.tiff"), [halves(*RIGHT), halves(*LEFT)])
    png(tmp_path / "in/d.png", LEFT)
    found = rows(handmade, tmp_path / "in", "--threads", threads)
    clip = [("b.dcm", number, label) for number, label in enumerate(["left", "right", "left"] * 20)]
    assert [(Path(row["path"]).name, row.get("frame"), row["label"]) for row in found] == [
        ("a.png", None, "right"),
        *clip,
        ("c.tiff", 0, "right"),
        ("c.tiff", 1, "left"),
        ("d.png", None, "left"),
    ]


def test_a_clip_has_one_answer_from_predict_and_per_file(handmade, tmp_path, rows):
    pairs = [(200, 40), (250, 0), (190, 60)]
    clip, classifier = write_clip(tmp_path / "clip.dcm", pairs), Classifier.load(handmade)
    (row,) = rows(handmade, clip, "--per", "file")
    assert fields([row], "path", "status", "label", "frame", "frames") == [(str(clip), "ok", "left", 1, 3)]
    assert row["confidence"] == pytest.approx(
        np.mean([chances(PRIMARY, *pair)[0] for pair in pairs]), abs=1e-3
    )
    assert list(classifier.predict(clip).as_dict()) == list(row)
    sent = classifier.predict(clip.read_bytes())
    assert (sent.path, sent.frame, sent.confidence) == (None, 1, pytest.approx(row["confidence"]))


def test_a_clip_that_is_cut_off_has_no_answer(handmade, tmp_path, rows):
    clip = write_clip(tmp_path / "clip.dcm", [LEFT] * 10)
    clip.write_bytes(clip.read_bytes()[:-1500])
    *whole, last = rows(handmade, clip, status=1)
    assert fields(whole, "frame", "status") == [(number, "ok") for number in range(len(whole))]
    assert (last["status"], last.get("frame", 0)) == ("error", len(whole))
    assert fields(rows(handmade, clip, "--per", "file", status=1), "status", "label") == [("error", None)]
    with pytest.raises(ImageError, match=r"clip\.dcm: .*cut off"):
        Classifier.load(handmade).predict(clip)


def test_a_folder_is_one_exam_in_which_each_file_has_one_vote(handmade, tmp_path, rows, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    for name, pair in {"a/1": LEFT, "a/m/1": RIGHT, "a/z": (250, 0), "b/view": RIGHT, "c/1": LEFT}.items():
        png(Path("in", name + ".png"), pair)
    write_clip(Path("in/b/clip.dcm"), [LEFT] * 50)
    Path("in/c/2.png").touch()
    found = rows(handmade, "in", "--per", "folder", status=1)
    assert [(Path(row["path"]), row["status"], row["frames"], Path(row["best"]).name) for row in found] == [
        (Path("in/a"), "ok", 2, "z.png"),
        (Path("in/a/m"), "ok", 1, "1.png"),
        (Path("in/b"), "uncertain", 51, Path(found[2]["best"]).name),
        (Path("in/c"), "error", 2, "2.png"),
    ]
    assert found[2]["confidence"] == pytest.approx(0.5, abs=0.01)
    table = run("predict", handmade, Path("in/a"), "--per", "folder")
    assert f"2 frames, best: {Path('in/a/z.png')}" in table.stdout
    assert "2 exams: 2 ok" in table.stderr


def test_views_that_are_named_apart_still_meet(handmade, tmp_path, rows):
    named = [
        png(tmp_path / name, pair)
        for name, pair in [("a/1.png", LEFT), ("b/1.png", LEFT), ("a/2.png", RIGHT)]
    ]
    assert fields(rows(handmade, *named, "--per", "folder"), "path", "status") == [
        (str(tmp_path / "a"), "uncertain"),
        (str(tmp_path / "b"), "ok"),
    ]


def test_a_view_that_is_named_beside_its_folder_gives_no_second_answer(handmade, tmp_path, rows):
    png(tmp_path / "a/2.png", RIGHT)
    found = rows(handmade, png(tmp_path / "a/1.png", LEFT), tmp_path / "a", "--per", "folder")
    assert fields(found, "status", "frames") == [("uncertain", 2)]


def test_a_view_that_is_cut_off_before_its_size_still_spoils_its_study(handmade, tmp_path, rows):
    write_clip(tmp_path / "x/1.dcm", [LEFT], "1.2.3")
    cut = write_clip(tmp_path / "x/2.dcm", [RIGHT], "1.2.3")
    content = cut.read_bytes()
    cut.write_bytes(content[: content.index(b"\x28\x00\x02\x00")])  # SamplesPerPixel
    assert fields(rows(handmade, tmp_path / "x", "--per", "study", status=1), "status") == [("error",)]


def test_a_study_is_gathered_from_wherever_its_files_lie(handmade, tmp_path, rows):
    write_clip(tmp_path / "x/1.dcm", [LEFT], "1.2.3")
    write_clip(tmp_path / "x/2.dcm", [RIGHT], "1.2.4")
    png(tmp_path / "x/3.png", LEFT)
    write_clip(tmp_path / "y/1.dcm", [RIGHT] * 3, "1.2.4")
    write_clip(tmp_path / "y/2.dcm", [RIGHT], "1.2.3")
    write_clip(tmp_path / "y/3.dcm", [LEFT], "1.2.5")
    cut = write_clip(tmp_path / "y/4.dcm", [RIGHT], "1.2.5")
    cut.write_bytes(cut.read_bytes()[:-500])
    found = rows(handmade, tmp_path / "x", tmp_path / "y", "--per", "study", status=1)
    assert fields(found, "study", "status", "frames") == [
        ("1.2.3", "uncertain", 2),
        ("1.2.4", "ok", 4),
        (None, "ok", 1),
        ("1.2.5", "error", 2),
    ]
    assert "1.2.3" not in str(rows(handmade, tmp_path / "x"))


@pytest.mark.parametrize(("name", "per"), [("out.csv", None), ("out.txt", None), ("out.jsonl", "folder")])
def test_resume_from_any_row_loses_and_doubles_no_frame(handmade, tmp_path, monkeypatch, name, per):
    write_clip(tmp_path / "in/a/1.dcm", [LEFT, RIGHT, LEFT])
    write_clip(tmp_path / "in/a/2.dcm", [RIGHT, RIGHT])
    png(tmp_path / "in/b/1.png", LEFT)
    write_clip(tmp_path / "in/c/1.dcm", [LEFT, LEFT])
    inputs = [tmp_path / "in", tmp_path / "in/c"]  # the same clip twice in a row
    classifier, output = Classifier.load(handmade, threads=1), tmp_path / name
    monkeypatch.setattr(classifier.members, "batch", 1)  # a batch's size can move the last digits
    counts = predict_files(classifier, inputs, output, per=per)
    assert counts.total() == (4 if per else 10)
    journal = tmp_path / f".{name}.resume"
    whole, records = output.read_bytes(), journal.read_bytes()
    ends = [place + 1 for place, byte in enumerate(whole) if byte == ord("\n")]
    cuts = [(end + more, len(records)) for end in ends for more in (0, 9)]
    cuts += [(len(whole), 32 + 17 * done) for done in range(counts.total())]  # as after a power cut
    for rows_cut, journal_cut in cuts:
        output.write_bytes(whole[:rows_cut])
        journal.write_bytes(records[:journal_cut])
        assert predict_files(classifier, inputs, output, per=per, resume=True) == counts
        assert (output.read_bytes(), journal.read_bytes()) == (whole, records)


def test_resume_refuses_an_exam_that_has_gained_a_view(handmade, tmp_path, run):
    png(tmp_path / "in/1.png", LEFT)
    words = ["predict", handmade, tmp_path / "in", "-o", tmp_path / "out.csv", "--per", "folder", "--resume"]
    assert run(*words).exit_code == 0
    png(tmp_path / "in/2.png", RIGHT)
    assert "the inputs have changed" in run(*words).stderr


def test_findings_are_in_every_format(tmp_path, run, rows):
    model = write_findings(tmp_path / "model")
    for number, pair in enumerate([(255, 0), (0, 0), (255, 125)]):
        png(tmp_path / f"in/{number}.png", pair)
    (tmp_path / "in/3.png").touch()
    sure = 1 / (1 + np.exp(-4))
    assert rows(model, tmp_path / "in", status=1)[0]["findings"] == {
        "left": {"status": "ok", "present": True, "probability": pytest.approx(sure)},
        "right": {"status": "ok", "present": False, "probability": pytest.approx(1 - sure)},
    }
    sheet = list(
        csv.DictReader(io.StringIO(run("predict", model, tmp_path / "in", "--format", "csv").stdout))
    )
    assert fields(sheet, "status", "label", "present(left)", "status(right)") == [
        ("ok", "", "1", "ok"),
        ("ok", "", "0", "ok"),
        ("uncertain", "", "1", "uncertain"),
        ("error", "", "", ""),
    ]
    assert float(sheet[0]["p(left)"]) == pytest.approx(sure)
    table = run("predict", model, tmp_path / "in").stdout.splitlines()
    assert [line.split(".png  ")[1] for line in table[1:4]] == [
        "left 0.98",
        "no finding",
        "left 0.99; uncertain: right 0.47",
    ]
    (exam,) = rows(model, tmp_path / "in/0.png", tmp_path / "in/1.png", "--per", "folder")
    assert fields(exam["findings"].values(), "status", "present") == [("uncertain", True), ("ok", False)]


def test_each_frames_heatmap_lies_over_that_frame(trained, tmp_path, rows):
    ring = picture("ring", np.random.default_rng(0))
    cv2.imwritemulti(str(tmp_path / "clip.tiff"), [ring, cv2.resize(ring, (56, 56))])
    found = rows(trained, tmp_path / "clip.tiff", "--heatmaps", tmp_path / "maps", "--keep-unfamiliar")
    assert [cv2.imread(row["heatmap"]).shape[0] for row in found] == [28, 56]


def test_each_finding_of_an_exam_has_a_heatmap_over_its_own_view(tmp_path):
    clip, heat = write_clip(tmp_path / "clip.dcm", [(0, 0), (255, 255)]), np.zeros((2, 2), np.float32)
    findings = {
        "../Mass": Finding("ok", True, 0.9, heat, str(clip), 1),
        "..:Mass": Finding("ok", False, 0.1, heat.copy(), str(png(tmp_path / "still.png", (0, 0))), None),
    }
    exam = Prediction(path=str(tmp_path), status="ok", model="", findings=findings, frames=3, heatmap=heat)
    (maps := tmp_path / "maps").mkdir()
    write_heatmaps(exam, row := exam.as_dict(), maps, ReadOptions())
    files = [finding["heatmap"] for finding in row["findings"].values()]
    assert (row["heatmap"], sorted(files)) == (files[0], sorted(map(str, maps.iterdir())))
    bright, dark = (cv2.imread(file).mean() for file in files)
    assert bright - dark == pytest.approx(0.6 * 255, abs=3)
