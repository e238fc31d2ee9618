"""The node against other people's programs, and with each kind of model and file."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from dicom_peers import HOST, PATIENCE, eventually, groups, image, store
from handmade import halves, write_findings
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate

from cel_edge import Classifier, DriftMonitor
from cel_edge.images import decode

TESTS = Path(__file__).parents[1]
# A network with only loopback in it, and processes that all end with the first.
ALONE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child"]


def call(*command, **options):
    return subprocess.run(
        [str(word) for word in command], capture_output=True, timeout=5 * PATIENCE, **options
    )


@pytest.mark.needs("echoscu", "storescu", "dcmcjpeg", "dcmcjpls", "dcmcrle", "dcmconv")
def test_dcmtk_echoes_and_stores_in_each_syntax(node, tmp_path, dcmtk):
    conversions = [
        (["dcmconv", "+ti"], "-xi"),
        (["dcmconv", "+tb"], "-xb"),
        (["dcmconv", "+td"], "-xd"),
        (["dcmcjpeg", "+e1"], "-xs"),
        (["dcmcjpeg", "+eb", "+un"], "-xy"),
        (["dcmcjpls"], "-xt"),
        (["dcmcrle"], "-xr"),
    ]
    plain, packed = tmp_path / "plain.dcm", tmp_path / "packed.dcm"
    with node(allow=["SCANNER"], send_to=None) as running:
        address = ["-aec", "CEL_EDGE", HOST, running.port]
        assert call(dcmtk("echoscu"), "-aet", "SCANNER", *address).returncode == 0
        assert call(dcmtk("echoscu"), "-aet", "STRANGER", *address).returncode != 0
        for number, (convert, proposal) in enumerate(conversions):
            image(number).save_as(plain, enforce_file_format=True)
            call(*convert, plain, packed, check=True)
            # +C offers all syntaxes in one context, which leaves the choice to the node.
            call(dcmtk("storescu"), "-R", "+C", proposal, "-aet", "SCANNER", *address, packed, check=True)
        eventually(lambda: len(running.rows) == len(conversions))
    assert [row["label"] for row in running.rows] == ["left"] * len(conversions)


def test_jpeg_2000_is_received_as_it_is(node):
    imagecodecs = pytest.importorskip("imagecodecs")
    packed = image()
    packed.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
    packed.PixelData = encapsulate([imagecodecs.jpeg2k_encode(halves(255, 0), codecformat="j2k")])
    packed["PixelData"].is_undefined_length = True
    with node(send_to=None) as running:
        assert store(running.port, packed) == [0]
        assert eventually(lambda: running.rows)[0]["label"] == "left"


def test_a_model_of_findings_reports_each(node, archive, tmp_path):
    with node(write_findings(tmp_path / "findings")) as running:
        store(running.port, image())
        whole, left, right = groups(archive.wait_for(1)[0])
    assert (whole["Status of the result"], left["left"], right["right"]) == ("ok", "Present", "Absent")
    assert [each["present"] for each in running.rows[0]["findings"].values()] == [True, False]


def test_a_clip_gets_one_report_that_names_its_best_frame(node, archive):
    frames = np.stack([halves(250, 5), halves(255, 0), halves(245, 10)])
    with node() as running:
        store(running.port, image(pixels=frames, SOPClassUID=uid.UltrasoundMultiFrameImageStorage))
        (group,) = groups(archive.wait_for(1)[0])
    assert [(row["label"], row["frame"]) for row in running.rows] == [("left", 1)]
    assert group["Source of Measurement"].ReferencedFrameNumber == 2


def test_a_run_of_foreign_images_is_noted_as_drift_once(node, caplog):
    noise = np.random.default_rng(0).integers(0, 256, (8, 28, 28), np.uint8)
    with node("fashion-mnist", send_to=None) as running:
        store(running.port, *(image(number, pixels) for number, pixels in enumerate(noise)))
        eventually(lambda: len(running.rows) == len(noise))
    assert {row["status"] for row in running.rows} == {"unfamiliar"}
    assert caplog.messages.count(DriftMonitor.message) == 1


@pytest.mark.needs("unshare", "ip", "Orthanc", "storescu", "dciodvfy", "dcentvfy")
def test_orthanc_files_both_results_with_the_study_and_echoes_them_without_a_loop(tmp_path, dcmtk):
    if call(*ALONE, "true").returncode:
        pytest.skip("Orthanc listens on every address, and this system allows no network namespace for it")
    classifier = Classifier.load("fashion-mnist", device="cpu")
    samples = sorted((TESTS.parent / "samples").glob("*/*.png"))
    answered = [path for path in samples if classifier.predict(path).status == "ok"][:2]
    sources = [tmp_path / "1.dcm", tmp_path / "2.dcm"]
    for number, (sample, path) in enumerate(zip(answered, sources, strict=True), start=1):
        image(number, decode(sample).pixels).save_as(path, enforce_file_format=True)

    folder = tmp_path / "run"
    folder.mkdir()
    paths = os.pathsep.join([str(TESTS), os.environ.get("PYTHONPATH", "")])
    script = [sys.executable, Path(__file__).with_name("orthanc_round_trip.py"), dcmtk("storescu")]
    done = call(*ALONE, *script, "fashion-mnist", folder, *sources, env=os.environ | {"PYTHONPATH": paths})
    assert done.returncode == 0, done.stderr.decode()

    seen = json.loads(done.stdout)
    counts = [seen["statistics"][f"Count{level}"] for level in ("Patients", "Studies", "Series", "Instances")]
    assert counts == [1, 1, 3, 6]
    assert seen["forwards"][-1] == "6, failed 0"  # the images again, with all their results
    assert seen["later forwards"] == 0
    assert sorted(row["uid"] for row in seen["rows"]) == ["2.25.1001", "2.25.1002"]
    results = [path for path in folder.glob("*.dcm") if dcmread(path).get("Manufacturer") == "cel-edge"]
    assert sorted(dcmread(path).Modality for path in results) == ["OT", "OT", "SR", "SR"]
    for path in results:
        assert b"Error" not in call("dciodvfy", path).stderr
    assert b"Error" not in call("dcentvfy", *folder.glob("*.dcm")).stderr
