import cv2
import numpy as np
import pytest
from pydicom.dataset import Dataset
from pydicom.uid import SecondaryCaptureImageStorage

from cel_edge.datasets import Sample, digest, survey


def parts(ids):
    return [ids.tolist().index(part) for part in ids]


@pytest.mark.parametrize(
    ("change", "quality"),
    [
        (lambda pixels: pixels, 30),
        (lambda pixels: cv2.resize(pixels, (150, 110)), 80),
        (lambda pixels: cv2.convertScaleAbs(pixels, alpha=0.7, beta=30), 90),
        (lambda pixels: cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR), 90),
        (lambda pixels: pixels[3:, 3:], 90),
    ],
    ids=["compressed", "resized", "paler", "as colour", "cropped"],
)
def test_copies_are_joined(scene, saved, change, quality):
    samples = [saved(f"{n}.png", scene(n, 300)) for n in range(3)]
    samples.append(saved("copy.jpg", change(scene(1, 300)), quality=quality))
    found = survey(samples)
    assert parts(found.clusters) == [0, 1, 2, 1]
    assert parts(found.patients) == [0, 1, 2, 3]


def test_a_pan_stays_together_and_a_shared_rim_joins_nothing(scene, saved):
    outside = cv2.circle(np.ones((192, 192), np.uint8), (96, 96), 90, 0, -1) == 1
    views = [scene(0, 240)[:192, x : x + 192] for x in range(0, 20, 2)] + [
        scene(n, 192) for n in range(1, 13)
    ]
    samples = [saved(f"{n}.png", np.where(outside, 0, view // 2 + 120)) for n, view in enumerate(views)]
    assert parts(survey(samples).clusters) == [0] * 10 + list(range(10, 22))


@pytest.mark.filterwarnings("error")
def test_blank_images_match_only_themselves(saved):
    samples = [
        saved(f"{n}.png", np.full((80, 80), level, np.uint8)) for n, level in enumerate([0, 9, 255, 0])
    ]
    assert parts(survey(samples).clusters) == [0, 1, 2, 0]


def test_groups_and_copies_chain(scene, saved):
    rows = [(0, "p"), (1, "p"), (1, "q"), (2, "q"), (3, None), (4, None)]
    found = survey([saved(f"{n}.png", scene(seed), group=group) for n, (seed, group) in enumerate(rows)])
    assert parts(found.patients) == [0, 0, 2, 2, 4, 5]
    assert parts(found.clusters) == [0, 0, 0, 0, 4, 5]


@pytest.mark.parametrize(
    ("patients", "expected"),
    [(["Doe", "Roe", "Doe", "", ""], [0, 1, 0, 3, 4]), (["Doe"] * 4, [0, 1, 2, 3])],
    ids=["patients", "anonymised"],
)
def test_dicom_is_grouped_by_a_patient_id_that_is_never_shown(tmp_path, scene, notes, patients, expected):
    samples = []
    for number, patient in enumerate(patients):
        dicom = Dataset()
        dicom.SOPClassUID, dicom.PatientID = SecondaryCaptureImageStorage, patient
        dicom.set_pixel_data(scene(number), "MONOCHROME2", 8)
        dicom.save_as(tmp_path / str(number), enforce_file_format=True)
        samples.append(Sample(str(number), str(tmp_path / str(number)), "ab"[number % 2]))
    found = survey(samples, progress=notes)
    assert parts(found.patients) == parts(found.clusters) == expected
    assert ("one PatientID" in notes.text) == (len(set(patients)) == 1)
    assert "Doe" not in notes.text + repr(found)


@pytest.mark.parametrize(("tinted", "colour"), [(0, False), (2, False), (6, True)])
def test_colour_and_side(scene, saved, tinted, colour):
    greys = [scene(n, 40 + 2 * n) for n in range(11)]
    pictures = [np.dstack([grey, grey, grey // 2 if n < tinted else grey]) for n, grey in enumerate(greys)]
    found = survey([saved(f"{n}.jpg", picture) for n, picture in enumerate(pictures)])
    assert (found.colour, found.side) == (colour, 50)


@pytest.mark.parametrize("readable", [0, 2])
def test_unreadable_images_are_set_aside(tmp_path, scene, readable):
    bad = Sample("gone.png", str(tmp_path / "gone.png"), "a")
    good = [Sample(str(n), scene(n), "a") for n in range(readable)]
    found = survey([bad, *good])
    assert found.samples == good
    assert found.digests == [digest(sample.source) for sample in good]
    assert [sample for sample, _ in found.unreadable] == [bad]
