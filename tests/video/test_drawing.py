import numpy as np
import pytest

from cel_edge import Prediction
from cel_edge.inference.steadier import Steady
from cel_edge.results.overlays import drawable_names
from cel_edge.video.drawing import caption, draw

NAMES = {"a": "wax", "b": "normal"}


def steady(status="ok", label="a", own_status="ok", own_label="a"):
    heatmap = np.array([[0.1, 1]], np.float32)
    own = Prediction(path=None, status=own_status, label=own_label, model="", heatmap=heatmap)
    return Steady(status, label, label and 0.9, own)


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (["Otite aiguë", "中耳炎", "a\nb", " "], ["Otite aigue", "class 2", "class 3", "class 4"]),
        (["x" * 99, "\udc80", "wax"], ["class 1", "class 2", "wax"]),
        (["cote", "côté"], ["class 1", "class 2"]),
        (["class 2", "正常"], ["class 1", "class 2"]),
    ],
)
def test_classes_are_drawn_under_different_plain_names(classes, expected):
    assert drawable_names(classes) == dict(zip(classes, expected, strict=True))


def test_only_a_sure_label_is_captioned_as_one():
    captions = [caption(steady(*case), NAMES) for case in [("ok",), ("uncertain",), ("unfamiliar", None)]]
    assert captions == ["wax 0.90", "uncertain (wax?)", "unfamiliar"]


@pytest.mark.parametrize(("crop", "left", "right"), [((300, 0, 200, 360), 300, 500), ("square", 140, 500)])
def test_the_heatmap_lies_on_the_crop(crop, left, right):
    pixels = np.zeros((360, 640, 3), np.uint8)
    draw(pixels, steady(), NAMES, crop)
    assert np.flatnonzero(pixels[200].any(axis=1)).tolist() == list(range(left, right))
    assert pixels[200, left].argmax() == 0  # blue
    assert pixels[200, right - 1].argmax() == 2  # red
    assert pixels[:30, :100].max() > 200  # the caption


@pytest.mark.parametrize("own", [{"own_label": "b"}, {"own_status": "unfamiliar"}])
def test_no_heatmap_is_drawn_for_another_label_or_an_unfamiliar_frame(own):
    pixels = np.zeros((360, 640, 3), np.uint8)
    draw(pixels, steady("uncertain", **own), NAMES, None)
    assert not pixels[60:].any()
