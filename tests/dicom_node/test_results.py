"""What the reports and the heatmap pictures say, and whose they are."""

import io
import re
import subprocess

import numpy as np
import pytest
from dicom_peers import NAME, PATIENT_ID, groups, image
from handmade import halves
from pydicom import Dataset, dcmread, uid

from cel_edge import Prediction
from cel_edge.dicom_node.capture import CaptureWriter
from cel_edge.dicom_node.codes import class_codes
from cel_edge.dicom_node.objects import Author
from cel_edge.dicom_node.origin import read_origin
from cel_edge.dicom_node.report import ReportWriter
from cel_edge.images import ReadOptions
from cel_edge.inference.prediction import Finding
from cel_edge.results.overlays import drawable_names

AUTHOR = Author("0123456789ab", "settings")
AWKWARD = "Пневмония\\справа\n" * 5
CLASSES = ("normal", "pneumonia", "effusion", AWKWARD)
HOT_LEFT = np.array([[1, 0], [1, 0]], np.float32)


def answer(status="ok", label="pneumonia", **fields):
    fields = {"confidence": label and 0.9876, "heatmap": HOT_LEFT, **fields}
    return Prediction(path=None, status=status, label=label, model=AUTHOR.model, **fields)


FINDINGS = {
    "pneumonia": Finding("ok", True, 0.97, heatmap=HOT_LEFT),
    "normal": Finding("ok", False, 0.02, heatmap=HOT_LEFT),
    "effusion": Finding("uncertain", True, 0.6, heatmap=HOT_LEFT),
}
WITHOUT_ANSWER = [
    answer("uncertain"),
    answer("unfamiliar"),
    answer("error", None, error="the file is cut off"),
    answer("uncertain", None, findings={"effusion": FINDINGS["effusion"]}),
    answer("unfamiliar", None, findings={"effusion": Finding("unfamiliar", None, None)}),
]


@pytest.fixture
def write(tmp_path):
    """The report and the captures for a prediction, as files."""

    def results(prediction, source=None, codes=None):
        path = tmp_path / "source.dcm"
        (source or image()).save_as(path, enforce_file_format=True)
        origin = read_origin(path.read_bytes())
        key = AUTHOR.result_key(origin)
        reports = ReportWriter(AUTHOR, class_codes(CLASSES, codes or {}), "Finds pneumonia in children.")
        captures = CaptureWriter(AUTHOR, drawable_names(CLASSES), ReadOptions())
        return [reports.write(prediction, origin, key), *captures.write(prediction, path, origin, key)]

    return results


def read(files):
    return [dcmread(io.BytesIO(content)) for content in files]


def test_an_ok_answer_is_coded_marked_and_tied_to_its_image(write):
    files = write(answer(), codes={"pneumonia": "SCT:233604007:Pneumonia"})
    report, capture = read(files)
    (group,) = groups(report)
    assert (group["Finding"], group["Certainty of Finding"]) == ("Pneumonia", 98.8)
    assert group["Intended use"] == "Finds pneumonia in children."
    assert group["Source of Measurement"].ReferencedSOPInstanceUID == "2.25.1001"
    assert b"233604007" in files[0]
    assert (report.SOPClassUID, report.VerificationFlag) == (uid.ComprehensiveSRStorage, "UNVERIFIED")
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    assert capture.SourceImageSequence[0].ReferencedSOPInstanceUID == "2.25.1001"
    assert len({"2.25.2", report.SeriesInstanceUID, capture.SeriesInstanceUID}) == 3
    for result in (report, capture):
        assert (result.PatientName, result.PatientID, result.IssuerOfPatientID) == (
            NAME,
            PATIENT_ID,
            "CLINIC",
        )
        assert (result.StudyInstanceUID, result.AccessionNumber) == ("2.25.1", "ACC-1")
        assert re.match("Machine-made .*unverified", result.SeriesDescription)
        assert result.ContributingEquipmentSequence[0].DeviceUID == AUTHOR.device_uid


def test_a_result_is_known_as_ours_even_if_an_archive_rewrote_its_maker(write):
    _, capture = read(write(answer()))
    capture.Manufacturer = "Archive"
    file = io.BytesIO()
    capture.save_as(file)
    assert read_origin(file.getvalue()) is None


def test_the_capture_shows_the_heatmap_above_its_caption(write):
    _, capture = read(write(answer(), image(pixels=halves(90, 90))))
    pixels = capture.pixel_array.astype(int)
    assert pixels.shape == (512 + 64, 512, 3)
    assert pixels[256, 10, 0] > pixels[256, 10, 2]  # red where the evidence is
    assert pixels[256, -10, 0] < pixels[256, -10, 2]
    assert pixels[512:].max() > 200


@pytest.mark.parametrize("prediction", WITHOUT_ANSWER)
def test_any_other_status_is_reported_with_no_diagnosis_and_no_picture(write, prediction):
    (content,) = write(prediction)
    (group,) = groups(dcmread(io.BytesIO(content)))
    assert group["Status of the result"] == prediction.status
    assert "A person must read the image" in group["Comment"]
    assert (prediction.error or "") in group["Comment"]
    assert not re.search(rb"pneumonia|effusion|normal|Certainty", content, re.IGNORECASE)


def test_each_finding_is_answered_by_its_own_status(write):
    report, capture = read(write(answer("uncertain", None, findings=FINDINGS, heatmap=None)))
    whole, present, absent, unsure = groups(report)
    assert whole["Status of the result"] == "uncertain"
    assert (present["Finding"], present["pneumonia"]) == ("pneumonia", "Present")
    assert absent["normal"] == "Absent"
    assert unsure["Tracking Identifier"] == "Finding: effusion"
    assert not {"Finding", "Certainty of Finding", "effusion"} & {*whole, *absent, *unsure}
    assert capture.SOPClassUID == uid.SecondaryCaptureImageStorage


@pytest.mark.parametrize(
    ("character_set", "name", "label", "expected"),
    [
        ("ISO_IR 100", NAME, "normal", "ISO_IR 100"),
        ("ISO_IR 100", NAME, AWKWARD, "ISO_IR 192"),
        ("ISO_IR 144", "Иванов^Иван", AWKWARD, "ISO_IR 192"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎", "normal", ["", "ISO 2022 IR 87"]),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎", AWKWARD, "ISO_IR 192"),
    ],
)
def test_names_survive_in_every_character_set(write, character_set, name, label, expected):
    issuer = Dataset()
    issuer.LocalNamespaceEntityID = name[-4:]
    tags = {"PatientName": name, "StudyDescription": name, "IssuerOfAccessionNumberSequence": [issuer]}
    report, _ = read(write(answer(label=label), image(SpecificCharacterSet=character_set, **tags)))
    assert (report.SpecificCharacterSet, report.PatientName, report.StudyDescription) == (
        expected,
        name,
        name,
    )
    assert report.IssuerOfAccessionNumberSequence[0].LocalNamespaceEntityID == name[-4:]
    assert groups(report)[0]["Finding"].startswith(label[:6])


@pytest.mark.filterwarnings("ignore")
def test_values_that_break_the_standard_are_copied_as_they_are(write):
    odd = {
        "PatientSex": "U",
        "PatientBirthDate": "00000000",
        "StudyTime": "10:15",
        "StudyInstanceUID": "1.02.3",
    }
    for result in read(write(answer(), image(0, **odd))):
        assert {keyword: result.get(keyword) for keyword in odd} == odd


BARE = dict.fromkeys(
    ["PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyDate", "StudyID", "InstanceNumber"]
)


@pytest.mark.needs("dciodvfy", "dsrdump")
@pytest.mark.parametrize(
    ("prediction", "tags"),
    [
        (answer(), {}),
        (answer(label=AWKWARD), {"ImageLaterality": "L"}),
        (answer(), BARE),
        (answer("uncertain", None, findings=FINDINGS), {}),
        *((prediction, {}) for prediction in WITHOUT_ANSWER[:3]),
    ],
)
def test_other_toolkits_find_no_error(write, tmp_path, prediction, tags):
    path = tmp_path / "result.dcm"
    for place, content in enumerate(write(prediction, image(**tags), {"normal": "SCT:900000000000207008"})):
        path.write_bytes(content)
        checked = subprocess.run(["dciodvfy", path], capture_output=True, timeout=60)
        assert (b"SCImage" if place else b"ComprehensiveSR") in checked.stderr
        assert b"Error" not in checked.stderr
        if place == 0:
            dumped = subprocess.run(["dsrdump", path], capture_output=True, timeout=60, check=True)
            assert f'"{prediction.status}"'.encode() in dumped.stdout
