import shutil

import cv2
import numpy as np

from cel_edge.datasets import read_labelled, survey
from cel_edge.fitting.fitted import lists_its_training_images, roles, with_fitted
from cel_edge.model import read_model, write_model


def test_images_are_known_by_content_when_files_are_added_and_renamed(trained, training_set, tmp_path):
    data = shutil.copytree(training_set, tmp_path / "data")
    for index, path in enumerate(sorted(data.glob("*/*"), reverse=True)):
        path.rename(path.with_name(f"{index}.png"))
    cv2.imwrite(str(data / "ring" / "new.png"), np.zeros((28, 28), np.uint8))
    model = read_model(trained)
    found = survey(read_labelled(data))
    known = roles(model, found)
    assert known.trained.sum() == sum(model.manifest.training.subsets[0])
    unknown = np.flatnonzero(~known.trained & ~known.calibrated)
    assert [found.samples[row].name for row in unknown] == ["ring/new.png"]


def test_roles_add_up_and_an_image_that_was_learned_from_never_becomes_a_test_image(
    handmade, other_set, tmp_path
):
    found = survey(read_labelled(other_set)[:4])
    a, b, c, _ = found.digests
    first = with_fitted(read_model(handmade), trained=[a], set_aside=[b, c])
    second = with_fitted(read_model(handmade), calibrated=[b], set_aside=[a], inherited=first)
    write_model(second, "", tmp_path / "second", overwrite=False)
    known = roles(read_model(tmp_path / "second"), found)
    assert [np.flatnonzero(mask).tolist() for mask in known] == [[0], [1], [2]]


def test_a_model_that_started_from_one_without_a_list_does_not_claim_a_whole_list(handmade):
    model = read_model(handmade)
    first = with_fitted(model, trained=[b"a" * 32])
    assert lists_its_training_images(with_fitted(model, trained=[b"b" * 32], inherited=first))
    assert not lists_its_training_images(with_fitted(model, trained=[b"b" * 32], inherited=model))
