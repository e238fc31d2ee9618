import csv
import json

import cv2
import numpy as np
import pytest
from handmade import halves, write_findings
from PIL import Image
from samples import write_dicom

from cel_edge import DataError
from cel_edge.evaluation import evaluate

FOLDERS = {
    "left/agree/a.png": (250, 0),
    "left/agree/b.png": (240, 10),
    "left/differ/a.png": (255, 1),
    "left/differ/b.png": (20, 230),
    "left/wrong/a.png": (2, 250),
    "right/agree/a.png": (3, 250),
    "right/agree/b.png": (4, 240),
}


def test_folders_get_the_answers_of_predict(run, handmade, write_halves, tmp_path):
    data = write_halves(FOLDERS)
    predicted = run("predict", handmade, data, "--per", "folder", "--format", "jsonl").stdout.splitlines()
    outputs = ["-o", tmp_path / "rows.csv", "--report", tmp_path / "report.html", "--against", handmade]
    done = run("evaluate", handmade, data, "--per", "folder", *outputs)
    with (tmp_path / "rows.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["path"] for row in rows] == ["left/agree", "left/differ", "left/wrong", "right/agree"]
    assert [row["status"] for row in rows] == ["ok", "uncertain", "ok", "ok"]
    for row, expected in zip(rows, map(json.loads, predicted), strict=True):
        assert (row["status"], row["label"]) == (expected["status"], expected["label"])
        assert float(row["confidence"]) == pytest.approx(expected["confidence"])
    assert "4 exams, one for each folder" in done.stdout
    assert "4 exams, one for each folder" in (tmp_path / "report.html").read_text("utf-8")


def test_a_clip_counts_once(handmade, tmp_path):
    clips = {"left/a.tif": [(250, 0)] * 20, "left/b.tif": [(0, 250)] * 3, "right/c.tif": [(0, 240)]}
    for name, frames in clips.items():
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwritemulti(str(tmp_path / "data" / name), [halves(*shades) for shades in frames])
    result = evaluate(handmade, tmp_path / "data", per="file")
    assert (result.images, result.confusion, result.comparison) == (3, ((1, 1), (0, 1)), ())
    assert evaluate(handmade, tmp_path / "data").patients == 3


def test_studies(handmade, tmp_path):
    pydicom = pytest.importorskip("pydicom")
    (tmp_path / "data" / "left").mkdir(parents=True)
    for at, study in enumerate(("1.2.3", "1.2.4", "1.2.3")):
        path = tmp_path / "data" / "left" / f"{at}.dcm"
        write_dicom(path, halves(250, at))
        dataset = pydicom.dcmread(path)
        dataset.StudyInstanceUID = study
        dataset.save_as(path)
    assert evaluate(handmade, tmp_path / "data", per="study").confusion == ((2, 0), (0, 0))


def test_a_raw_dicom_file_is_an_error_of_its_own(handmade, write_halves):
    pydicom = pytest.importorskip("pydicom")
    data = write_halves({"left/a.png": (250, 0)})
    write_dicom(data / "left" / "raw.dcm", halves(240, 0))
    dataset = pydicom.dcmread(data / "left" / "raw.dcm")
    dataset.PresentationIntentType = "FOR PROCESSING"
    dataset.save_as(data / "left" / "raw.dcm")
    result = evaluate(handmade, data)
    (unreadable,) = result.unreadable
    assert (result.images, unreadable.path, "FOR PROCESSING" in unreadable.error) == (1, "left/raw.dcm", True)


def test_a_clip_that_breaks_off_is_in_no_figure(handmade, write_halves):
    data = write_halves({"left/a.png": (250, 0)})
    pages = [Image.fromarray(halves(250, at)) for at in range(3)]
    pages[0].save(data / "left" / "clip.tif", save_all=True, append_images=pages[1:])
    (data / "left" / "clip.tif").write_bytes((data / "left" / "clip.tif").read_bytes()[:-500])
    result = evaluate(handmade, data, per="file")
    assert (result.images, [image.path for image in result.unreadable]) == (1, ["left/clip.tif"])


def test_an_exam_with_a_view_that_cannot_be_read_is_in_no_figure(handmade, write_halves):
    data = write_halves(FOLDERS)
    (data / "left/agree/b.png").write_bytes(b"")
    result = evaluate(handmade, data, per="folder")
    assert (sum(map(sum, result.confusion)), [image.path for image in result.unreadable]) == (
        3,
        ["left/agree/b.png"],
    )


def test_an_exam_under_two_labels_is_refused(handmade, write_sheet):
    sheet = write_sheet([{"shades": (250, 0), "label": "left"}, {"shades": (0, 250), "label": "right"}])
    with pytest.raises(DataError, match=r"0\.png and 1\.png are of one folder but have different labels"):
        evaluate(handmade, sheet, per="folder")


def test_an_exam_has_a_finding_if_one_view_has(tmp_path, write_sheet):
    views = [("a", 1, 0, "AP"), ("a", 0, "", "PA"), ("b", 0, 0, "PA"), ("b", 0, 0, "PA"), ("c", 1, 1, "PA")]
    sheet = write_sheet(
        {"path": f"{exam}/{at}.png", "shades": (250 * left, at), "left": left, "right": right, "view": view}
        for at, (exam, left, right, view) in enumerate(views)
    )
    result = evaluate(write_findings(tmp_path / "model"), sheet, per="folder", by="view")
    left, right = result.findings
    assert np.array_equal(left.confusion, [[1, 0], [0, 2]])
    assert np.array_equal(right.confusion, [[1, 0], [1, 0]])
    assert {group.value: group.images for group in result.subgroups} == {"(mixed)": 1, "PA": 2}
