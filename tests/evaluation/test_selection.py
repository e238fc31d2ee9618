import hashlib
import shutil

import numpy as np
import pytest
from samples import GROUP

from cel_edge.datasets import prepare_training, read_labelled
from cel_edge.datasets import survey_images as surveying
from cel_edge.datasets.samples import DataOptions
from cel_edge.evaluation import evaluate


def fingerprint(paths):
    lines = sorted(f"{hashlib.sha256(path.read_bytes()).hexdigest()} {path.parent.name}\n" for path in paths)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


@pytest.mark.parametrize("place", ["", "test"])
def test_the_training_set_gives_only_what_was_held_out(trained, training_set, tmp_path, place):
    prepared = prepare_training(read_labelled(training_set, DataOptions(GROUP)), seed=0)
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
    data, decoded, decode = write_halves(train | test), [], surveying.decode
    monkeypatch.setattr(surveying, "decode", lambda *a, **k: decoded.append(a) or decode(*a, **k))
    assert evaluate(handmade, data).overlap == 1
    assert len(decoded) == 3
    result = evaluate(handmade, data, group=GROUP)
    assert result.overlap == 2
    assert "in another split for 2 of these" in result.notes[1]


def test_copies_are_pointed_out(trained, other_set, tmp_path):
    (tmp_path / "ring").mkdir()
    for index, path in enumerate(np.repeat(sorted(other_set.glob("ring/*"))[:5], 3)):
        shutil.copy(path, tmp_path / "ring" / f"{index}.png")
    assert any("too narrow" in note for note in evaluate(trained, tmp_path).notes)
