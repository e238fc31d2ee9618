"""Training on a sheet of findings."""

import csv

import cv2
import numpy as np
import pytest
from samples import picture

from cel_edge import Classifier
from cel_edge.errors import SettingError
from cel_edge.model import read_model
from cel_edge.training import train
from cel_edge.training.algorithm import guarded_low_margin
from cel_edge.training.targets import Targets

FINDINGS = ("across", "ring")


def image(present, rng):
    """A bar on the left and a ring on the right, each of which may be there or not."""
    blank = np.clip(rng.normal(50, 4, (16, 16)), 0, 255).astype(np.uint8)
    halves = [
        picture(name, rng, 16, 4) if there else blank for name, there in zip(FINDINGS, present, strict=True)
    ]
    return np.vstack([np.hstack(halves), np.hstack([blank, blank])])


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    """Half of the rings are marked unknown, and a third finding is too rare to learn."""
    folder = tmp_path_factory.mktemp("findings")
    rng = np.random.default_rng(0)
    with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["path", *FINDINGS, "rare"])
        for number in range(300):
            across, ring = rng.random(2) < (0.3, 0.5)
            cv2.imwrite(str(folder / f"{number}.png"), image((across, ring), rng))
            writer.writerow(
                [f"{number}.png", int(across), -1 if ring and number % 2 else int(ring), int(number == 0)]
            )
    return folder / "labels.csv"


def test_each_finding_is_learned_drawn_and_reported(sheet, tmp_path, tiny_experts, run):
    options = [
        "--epochs",
        5,
        "--expert",
        "test_resnet",
        "--test-share",
        0.1,
        "--threads",
        1,
        "--device",
        "cpu",
    ]
    result = run("train", sheet, "-o", tmp_path / "m", *options)
    assert result.exit_code == 0
    assert "rare (present in" in result.stderr
    assert result.stdout.count("AUC") == 2
    manifest = read_model(tmp_path / "m").manifest
    assert (manifest.classes, manifest.outputs, len(manifest.members)) == (FINDINGS, 4, 3)
    assert "only these findings" in (tmp_path / "m" / "README.md").read_text("utf-8")
    assert (tmp_path / "m.doubtful-labels.csv").read_text("utf-8").startswith("path,finding,label,")

    rng = np.random.default_rng(1)
    truth = rng.random((60, 2)) < 0.5
    classifier = Classifier.load(tmp_path / "m", keep_unfamiliar=True, full=True)
    results = list(classifier.predict_many([image(each, rng) for each in truth], heatmap=True))
    said = np.array([[each.findings[name].present for name in FINDINGS] for each in results])
    assert (said == truth).mean(axis=0).min() >= 0.9
    both = [each for each, found in zip(results, said, strict=True) if found.all()]
    for name, on_the_right in zip(FINDINGS, (False, True), strict=True):
        heatmap = np.mean([each.findings[name].heatmap for each in both], axis=0)
        left, right = np.hsplit(heatmap, 2)
        assert (right.max() > left.max()) == on_the_right


def test_findings_are_not_stacked(sheet, tmp_path):
    with pytest.raises(SettingError, match="cannot be stacked"):
        train(sheet, tmp_path / "m", method="stacked")


def test_an_images_margin_is_that_of_its_closest_known_finding():
    logits = np.log([[0.9, 0.1, 0.4, 0.6], [0.9, 0.1, 0.4, 0.6]])
    assert Targets(np.array([[0, 1], [0, -1]]), 2).margins(logits) == pytest.approx([0.2, 0.8])


def test_a_rare_finding_is_topped_up_in_the_hard_images():
    targets = np.stack([np.zeros(100, int), np.repeat([0, -1, 1], [80, 10, 10])], axis=1)
    chosen = guarded_low_margin(targets, np.arange(100), np.linspace(0.5, 1, 100), 0.0)
    assert chosen.tolist() == [*range(10), *range(90, 98)]
