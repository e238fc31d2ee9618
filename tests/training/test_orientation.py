"""The choice of augmentation, mostly with a picture's own pixels for its features."""

import cv2
import numpy as np
import pytest

from cel_edge.training import train
from cel_edge.training.orientation import augment_for
from cel_edge.training.targets import Targets

PLACES = {
    "middle": np.s_[2:4, 2:4],
    "everywhere": np.s_[:, :],
    "top": np.s_[:2, :],
    "bottom": np.s_[4:, :],
    "left": np.s_[:, :2],
    "right": np.s_[:, 4:],
    "nowhere": np.s_[:0, :0],
}


def chosen(present, values):
    """`present` has, for each picture, the places where it is bright."""
    pictures = np.random.default_rng(0).normal(size=(len(present), 6, 6))
    for picture, places in zip(pictures, present, strict=True):
        for place in places:
            picture[PLACES[place]] += 3
    views = [pictures, pictures[:, :, ::-1], np.rot90(pictures, 1, (1, 2)), pictures[:, ::-1, ::-1]]
    features = np.stack(views).reshape(4, len(pictures), -1)
    return augment_for(features, Targets(values, values.max() + 1), np.arange(len(pictures)))


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (["middle", "nowhere"], "rotate-flip"),
        (["top", "bottom"], "mirror"),
        (["left", "right"], "standard"),
        (["middle", "everywhere", "nowhere", "left", "right"], "standard"),
        (["nowhere", "nowhere"], "standard"),
    ],
)
def test_no_view_is_used_that_turns_one_class_into_another(classes, expected):
    labels = np.arange(200) % len(classes)
    assert chosen([[classes[label]] for label in labels], labels[:, None]) == expected


@pytest.mark.parametrize(("second", "expected"), [("everywhere", "rotate-flip"), ("left", "standard")])
def test_one_finding_with_a_side_is_enough_to_forbid_the_mirror(second, expected):
    values = np.random.default_rng(1).integers(2, size=(200, 2))
    present = [[place for place, has in zip(("middle", second), row, strict=True) if has] for row in values]
    values[::10, 1] = -1
    assert chosen(present, values) == expected


def test_pictures_that_are_harder_to_read_when_turned_stay_upright():
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 2
    noise = rng.normal(size=(400, 10))
    for kept, expected in ((0.6, "mirror"), (1.0, "rotate-flip")):
        features = np.stack([noise + share * labels[:, None] for share in (1, 1, kept, kept)])
        assert augment_for(features, Targets(labels[:, None], 2), np.arange(400)) == expected


def test_a_small_class_forbids_the_mirror_since_its_side_might_not_show():
    labels = np.repeat([0, 1, 2], [100, 100, 5])
    assert (
        chosen([[("middle", "nowhere", "everywhere")[label]] for label in labels], labels[:, None])
        == "standard"
    )


def test_a_single_patient_shows_nothing():
    features = np.random.default_rng(0).normal(size=(4, 40, 5))
    assert augment_for(features, Targets(np.arange(40)[:, None] % 2, 2), np.zeros(40, int)) == "standard"


def test_training_keeps_left_and_right_apart_and_says_so_in_the_card(tiny_experts, tmp_path, caplog):
    rng = np.random.default_rng(0)
    for side, place in (("left", np.s_[:, :20]), ("right", np.s_[:, -20:])):
        (tmp_path / "set" / side).mkdir(parents=True)
        for number in range(24):
            picture = rng.integers(0, 128, (56, 56, 3), np.uint8)
            picture[place] += 120
            cv2.imwrite(str(tmp_path / "set" / side / f"{number}.png"), picture)
    train(tmp_path / "set", tmp_path / "m", size=64, complements=0, epochs=1, device="cpu", threads=1)
    assert "in a mirror and when turned" in caplog.text
    assert "chose the augmentation `standard`" in (tmp_path / "m" / "README.md").read_text("utf-8")
