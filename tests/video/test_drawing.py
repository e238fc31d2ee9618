import numpy as np
import pytest

from cel_edge import Prediction
from cel_edge.inference.prediction import Finding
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
    assert captions == [[("wax 0.90", True)], [("uncertain (wax?)", False)], [("unfamiliar", False)]]


def with_findings(status, a, b):
    findings = {
        "a": Finding(*a, np.array([[0.1, 1]], np.float32)),
        "b": Finding(*b, np.ones((1, 2), np.float32)),
    }
    return Steady(
        status, None, None, Prediction(path=None, status=status, model="", findings=findings), findings
    )


@pytest.mark.parametrize(
    ("status", "a", "b", "lines"),
    [
        ("ok", ("ok", False, 0.1), ("ok", False, 0.1), [("no finding", True)]),
        ("uncertain", ("uncertain", False, 0.4), ("ok", False, 0.1), [("uncertain", False)]),
        (
            "uncertain",
            ("ok", True, 0.9),
            ("uncertain", True, 0.6),
            [("uncertain", False), ("wax 0.90", True), ("(normal?)", False)],
        ),
    ],
)
def test_findings_are_captioned_one_by_one_over_the_likeliest_ones_heatmap(status, a, b, lines):
    pixels = np.zeros((360, 640, 3), np.uint8)
    draw(pixels, with_findings(status, a, b), NAMES, None)
    assert caption(with_findings(status, a, b), NAMES) == lines
    assert (pixels[200, 0, 0] > pixels[200, 0, 2]) == a[1]  # blue, where the other map is red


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
