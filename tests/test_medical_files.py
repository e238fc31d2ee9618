"""DICOM and deep PNG files all the way through the classifier, the command line and training."""

import json

import cv2
import numpy as np
import pytest
from handmade import PRIMARY, chances, halves
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from samples import CLASSES, picture

from cel_edge import Classifier
from cel_edge.training import train


def twelve_bits(pixels):
    return np.rint(pixels * (4095 / 255)).astype(np.uint16)


def write_dicom(path, pixels, inverted=False, patient=None):
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.SOPClassUID = uid.ComputedRadiographyImageStorage
    stored = twelve_bits(255 - pixels if inverted else pixels)
    data.set_pixel_data(stored, "MONOCHROME1" if inverted else "MONOCHROME2", 12)
    data.WindowCenter = 2048
    data.WindowWidth = 4096
    data.PatientID = patient
    data.save_as(path, enforce_file_format=True)
    return data.SOPInstanceUID


@pytest.mark.parametrize("inverted", [False, True])
def test_a_dicom_file_gives_the_answer_of_its_picture_and_its_uid(handmade, tmp_path, run, inverted):
    instance = write_dicom(tmp_path / "IM0001", halves(200, 40), inverted)
    expected = pytest.approx(chances(PRIMARY, 200, 40), abs=1e-3)

    result = Classifier.load(handmade).predict(tmp_path / "IM0001", uid=True)
    assert list(result.probabilities.values()) == expected
    assert result.uid == instance

    row = json.loads(run("predict", handmade, tmp_path / "IM0001", "--uid", "--format", "jsonl").stdout)
    assert list(row["probabilities"].values()) == expected
    assert row["uid"] == instance


def test_bits_reach_the_decoder(handmade, tmp_path, run):
    path = tmp_path / "dim.png"
    cv2.imwrite(str(path), twelve_bits(halves(60, 0)))  # so dim that it looks like 10-bit data
    expected = pytest.approx(chances(PRIMARY, 60, 0), abs=1e-3)

    assert list(Classifier.load(handmade).predict(path).probabilities.values()) != expected
    assert list(Classifier.load(handmade).predict(path, bits=12).probabilities.values()) == expected
    row = json.loads(run("predict", handmade, path, "--bits", 12, "--format", "jsonl").stdout)
    assert list(row["probabilities"].values()) == expected


def test_training_on_dicom_or_deep_png_learns_the_pictures_as_a_viewer_shows_them(tmp_path):
    pytest.importorskip("torch", reason="needs the train extra")
    rng = np.random.default_rng(0)
    for label in CLASSES:
        (tmp_path / "set" / label).mkdir(parents=True)
        for index in range(40):
            pixels = picture(label, rng, size=16, noise=2) // 4
            if index % 2:
                cv2.imwrite(str(tmp_path / "set" / label / f"{index}.png"), twelve_bits(pixels))
            else:
                write_dicom(tmp_path / "set" / label / f"{index}.dcm", pixels, True, f"{label}{index}")
    train(tmp_path / "set", tmp_path / "model", bits=12, epochs=8, complements=0, device="cpu", threads=1)

    labels = list(CLASSES) * 20
    plain = [picture(label, rng, size=16, noise=2) // 4 for label in labels]
    results = list(Classifier.load(tmp_path / "model").predict_many(plain))
    assert np.mean([result.label == label for result, label in zip(results, labels, strict=True)]) >= 0.85
    assert np.median([result.distance for result in results]) < 1
