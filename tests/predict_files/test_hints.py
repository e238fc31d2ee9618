from pathlib import Path

import cv2
import numpy as np
import pytest

from cel_edge import Classifier, Prediction
from cel_edge.progress import LOGGED
from cel_edge.results.advice import Advice

SAMPLES = Path(__file__).parents[2] / "samples"


def test_a_video_is_sent_to_stream(handmade, run):
    videos = Path(__file__).parents[1] / "video" / "files"
    assert "cel-edge stream" in run("predict", handmade, videos / "trimmed.mp4").stderr
    assert "cel-edge stream" in run("predict", handmade, videos).stderr


def test_images_of_another_kind_have_drifted_and_get_no_advice_to_tune(run):
    messages = run("predict", "otoscope", SAMPLES).stderr
    assert messages.count("Drift: ") == 1
    assert "another kind" in messages
    assert "tune" not in messages


def test_a_models_own_images_get_no_note(run):
    (summary,) = run("predict", "fashion-mnist", *SAMPLES.glob("*/*.png")).stderr.splitlines()
    assert summary.startswith("20 images: ")


def test_unfamiliar_wide_frames_are_sent_to_crop(tmp_path, run):
    cv2.imwrite(str(tmp_path / "wide.png"), np.random.default_rng(0).integers(0, 256, (28, 56), np.uint8))
    assert "--crop" in run("predict", "fashion-mnist", tmp_path).stderr
    cropped = run("predict", "fashion-mnist", tmp_path, "--crop", "square").stderr
    assert "1 unfamiliar" in cropped
    assert "--crop" not in cropped


@pytest.mark.parametrize(
    ("distance", "reason", "tune"), [(1.2, "far", True), (5, "far", False), (1, "foreign", False)]
)
def test_tuning_is_advised_only_for_images_that_are_near(handmade, caplog, distance, reason, tune):
    advice = Advice(Classifier.load(handmade), LOGGED)
    advice.add(Prediction(path=None, status="unfamiliar", model="", distance=distance, reason=reason))
    advice.on_unfamiliar(None)
    assert ("cel-edge tune" in caplog.text) == tune
