import hashlib
import shutil

import numpy as np
import pytest
from samples import GROUP

from cel_edge import DataError
from cel_edge.datasets import DataSettings, digest, prepare_training, read_labelled
from cel_edge.datasets import survey_images as surveying
from cel_edge.evaluation import evaluate
from cel_edge.fitting.fitted import with_fitted
from cel_edge.model import read_model, write_model


def fingerprint(paths):
    lines = sorted(f"{hashlib.sha256(path.read_bytes()).hexdigest()} {path.parent.name}\n" for path in paths)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


@pytest.mark.parametrize("place", ["", "test"])
def test_the_training_set_gives_only_what_was_held_out(trained, training_set, tmp_path, place):
    prepared = prepare_training(read_labelled(training_set, DataSettings(group=GROUP)), seed=0)
    held = [training_set / prepared.survey.samples[row].name for row in prepared.validation]
    shutil.copytree(training_set, tmp_path / "data" / place)
    result = evaluate(trained, tmp_path / "data")
    assert (result.scope, result.images, result.fingerprint) == ("held_out", len(held), fingerprint(held))
    assert "guided training's choices" in result.as_dict()["notes"][0]


def test_another_set_is_scored_whole(trained, other_set):
    result = evaluate(trained, other_set)
    assert (result.scope, result.fingerprint) == ("all", fingerprint(other_set.glob("*/*.png")))
    assert len(result.notes) == 1


@pytest.mark.parametrize(("splits", "scope"), [(("train", "val", "test"), "test"), (("train", "val"), "val")])
def test_one_split_is_scored(handmade, write_halves, splits, scope):
    data = write_halves({f"{split}/left/a.png": (200, at) for at, split in enumerate(splits)})
    (data / "train" / "left" / "broken.png").write_bytes(b"not a picture")
    result = evaluate(handmade, data)
    assert (result.scope, result.unreadable, result.overlap) == (scope, (), 0)
    assert result.fingerprint == fingerprint([data / scope / "left" / "a.png"])


def test_leaks_are_found_without_decoding_the_train_split(handmade, write_halves, monkeypatch):
    train = {"train/left/patient-1_a.png": (200, 1), "train/left/patient-2_a.png": (200, 2)}
    test = {f"test/left/patient-{n}_b.png": (200, shade) for n, shade in ((1, 3), (3, 2), (4, 4))}
    data, decoded, decode = write_halves(train | test), [], surveying.frames
    monkeypatch.setattr(surveying, "frames", lambda *a, **k: decoded.append(a) or decode(*a, **k))
    assert evaluate(handmade, data, group=".*").overlap == 1
    assert len(decoded) == 3
    result = evaluate(handmade, data, group=GROUP)
    assert result.overlap == 2
    assert "in another split for 2 of these" in result.notes[1]


def test_copies_are_pointed_out(trained, other_set, tmp_path):
    (tmp_path / "ring").mkdir()
    for index, path in enumerate(np.repeat(sorted(other_set.glob("ring/*"))[:5], 3)):
        shutil.copy(path, tmp_path / "ring" / f"{index}.png")
    assert any("too narrow" in note for note in evaluate(trained, tmp_path).notes)


@pytest.fixture
def knowing(handmade, tmp_path):
    """Write the handmade model as if it had been fitted on these files, by role."""

    def write(**files):
        roles = {role: list(map(digest, paths)) for role, paths in files.items()}
        write_model(with_fitted(read_model(handmade), **roles), "", tmp_path / "knowing", overwrite=True)
        return tmp_path / "knowing"

    return write


def test_fitted_images_their_patients_and_their_copies_are_in_no_figure(knowing, write_distinct):
    names = ("patient-1_a", "patient-1_b", "patient-2_a", "patient-3_a", "patient-4_a")
    data = write_distinct([f"left/{name}.png" for name in names]) / "left"
    shutil.copy(data / "patient-2_a.png", data / "patient-3_b.png")
    model = knowing(trained=[data / "patient-1_a.png"], calibrated=[data / "patient-2_a.png"])
    result = evaluate(model, data.parent, group=GROUP)
    assert (result.scope, result.left_out) == ("all", 5)
    assert result.fingerprint == fingerprint([data / "patient-4_a.png"])
    assert "optimistic" not in " ".join(result.notes)


def test_images_that_were_set_aside_are_found_again(knowing, write_distinct):
    images = ["train/left/a.png", "val/left/b.png", "train/left/c.png"]
    # Training drops a file that is under two labels, and so has no record of it.
    data = write_distinct([*images, "train/left/twice.png", "train/right/twice.png"])
    shutil.copy(data / "train/left/twice.png", data / "train/right")
    trained, calibrated, set_aside = ([data / name] for name in images)
    result = evaluate(knowing(trained=trained, calibrated=calibrated, set_aside=set_aside), data)
    assert (result.scope, result.fingerprint) == ("set_aside", fingerprint(set_aside))


def test_a_test_image_of_a_training_patient_is_left_out(knowing, write_distinct):
    images = ("train/left/patient-1_a.png", "test/left/patient-1_b.png", "test/left/patient-2_a.png")
    data = write_distinct(images)
    result = evaluate(knowing(trained=[data / images[0]]), data, group=GROUP)
    assert (result.left_out, result.overlap, result.fingerprint) == (1, 0, fingerprint([data / images[2]]))


def test_training_images_alone_are_refused(knowing, write_distinct):
    data = write_distinct(["left/a.png"])
    with pytest.raises(DataError, match="trained on all of these"):
        evaluate(knowing(trained=data.glob("*/*")), data)


def test_a_model_without_a_record_says_so(handmade, write_distinct):
    assert "does not list the images" in evaluate(handmade, write_distinct(["left/a.png"])).notes[0]


def test_an_exam_is_left_out_whole(knowing, write_distinct):
    data = write_distinct(["left/x/a.png", "left/x/b.png", "left/y/a.png"])
    assert evaluate(knowing(trained=[data / "left/x/a.png"]), data, per="folder").images == 1
