import cv2
import numpy as np
import pytest
from pydicom.dataset import Dataset
from pydicom.uid import SecondaryCaptureImageStorage

from cel_edge.datasets import Sample, digest, prepare_training, survey
from cel_edge.images import ReadOptions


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


@pytest.fixture
def dicom(tmp_path):
    """Writes a DICOM file of one or more frames, and returns its sample."""

    def write(name, pixels, label, group=None, **tags):
        dataset = Dataset()
        dataset.SOPClassUID = SecondaryCaptureImageStorage
        dataset.update(tags)
        dataset.set_pixel_data(pixels, "MONOCHROME2", 8)
        dataset.save_as(tmp_path / name, enforce_file_format=True)
        return Sample(name, str(tmp_path / name), label, group=group)

    return write


@pytest.mark.parametrize(
    ("patients", "groups", "expected", "placeholder"),
    [
        (["Doe", "Roe", "Doe", "", ""], None, [0, 1, 0, 3, 4], False),
        (["Doe"] * 4, None, [0, 1, 2, 3], True),
        (["Doe"] * 10 + ["Roe"], None, [*range(11)], True),
        (["ANON", "Anonymous"] * 2, None, [0, 1, 2, 3], True),
        (["Doe", "Roe"] * 3, "pqpqrs", [0, 1, 0, 1, 4, 5], True),
        (["Doe", "Roe", "Doe", *"abcdefghijklmnopq"], "pqr", [0, 1, 0, *range(3, 20)], False),
    ],
    ids=["patients", "one for all", "and a stray", "words", "one for each class", "two groups of a patient"],
)
def test_dicom_is_grouped_by_a_patient_id_that_is_never_shown(
    dicom, scene, notes, patients, groups, expected, placeholder
):
    named = dict(enumerate(groups or ""))
    samples = [
        dicom(str(n), scene(n), "ab"[n % 2], named.get(n), PatientID=patient)
        for n, patient in enumerate(patients)
    ]
    found = survey(samples, progress=notes)
    assert parts(found.patients) == parts(found.clusters) == expected
    assert ("is a placeholder" in notes.text) == placeholder
    assert "Doe" not in notes.text + repr(found)


def test_a_study_is_of_one_patient(dicom, scene):
    studies = ["1.1", "1.2", "1.1", "1.3", "1.4"]
    found = survey(
        [dicom(str(n), scene(n), "a", StudyInstanceUID=f"2.25.{uid}") for n, uid in enumerate(studies)]
    )
    assert parts(found.studies) == parts(found.patients) == [0, 1, 0, 3, 4]
    assert not found.for_processing


def test_a_set_says_whether_it_has_images_for_processing(dicom, scene):
    assert survey([dicom("0", scene(0), "a", PresentationIntentType="FOR PROCESSING")]).for_processing


@pytest.mark.parametrize(("count", "kept"), [(3, range(3)), (16, range(16)), (40, range(0, 40, 4))])
def test_a_clip_gives_evenly_spaced_frames_of_one_patient(dicom, scene, notes, count, kept):
    clip = dicom("clip", np.stack([scene(n, 32) for n in range(count)]), "a")
    still = dicom("still", scene(99, 32), "a")
    found = survey([clip, still], progress=notes)
    assert [sample.frame for sample in found.samples] == [*kept, None]
    assert parts(found.patients) == parts(found.studies) == [0] * len(kept) + [len(kept)]
    assert found.digests[:-1] == [digest(clip.source)] * len(kept)
    assert np.array_equal(found.samples[-2].pixels(32, True, ReadOptions()), scene(kept[-1], 32))
    assert "1 file with several frames" in notes.text
    assert [sample.source for sample in survey([clip, still], clips=True).samples] == [
        clip.source,
        still.source,
    ]


def test_clips_are_split_whole_and_their_frames_are_no_copies(dicom, scene, notes):
    clips = [np.stack([scene(n, 32)] * 3 + [scene(50 + n, 32)]) for n in range(8)]
    samples = [dicom(str(n), clip, "ab"[n % 2]) for n, clip in enumerate(clips)]
    result = prepare_training(samples, seed=0, progress=notes)
    assert (result.audit.identical, result.audit.near_identical) == (0, 0)
    assert (len(result.train), len(result.validation)) == (24, 8)
    assert len({result.survey.samples[row].name for row in result.validation}) == 2
    assert "No patients are known" in notes.text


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
