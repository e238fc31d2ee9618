import weakref

import numpy as np
import pytest
from handmade import write_findings, write_handmade
from hypothesis import given
from hypothesis import strategies as st

from cel_edge import Prediction, SettingError
from cel_edge.inference.exam import Exam
from cel_edge.inference.prediction import Finding
from cel_edge.model import read_model


@pytest.fixture(scope="module")
def one_label(tmp_path_factory):
    return read_model(write_handmade(tmp_path_factory.mktemp("exam") / "model")).heads


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    return read_model(write_findings(tmp_path_factory.mktemp("exam") / "model")).heads


def said(left, status="ok", **fields):
    probabilities = {"left": left, "right": 1 - left}
    label = max(probabilities, key=probabilities.get)
    answer = {"label": label, "confidence": probabilities[label], "probabilities": probabilities}
    return Prediction(status=status, model="", **{"path": None, **answer, **fields})


# Capitals are ok and small letters uncertain. ? is unfamiliar, ! is so with its answer kept, and x an error.
FRAMES = {
    "L": said(0.9),
    "R": said(0.05),
    "l": said(0.6, "uncertain"),
    "r": said(0.4, "uncertain"),
    "?": Prediction(path=None, status="unfamiliar", model="", distance=3.0),
    "!": said(0.0, "unfamiliar", distance=2.0),
    "x": Prediction(path=None, status="error", model="", error="cut off"),
}


def result(heads, predictions):
    exam = Exam(heads)
    for prediction in predictions:
        exam.add(FRAMES.get(prediction, prediction) if isinstance(prediction, str) else prediction)
    return exam.result()


@pytest.mark.parametrize(
    ("frames", "status", "label", "reason"),
    [
        ("L", "ok", "left", None),
        ("LLl", "ok", "left", None),
        ("L" * 9 + "r", "ok", "left", None),  # a blurred frame in a clip
        ("L??!!", "ok", "left", None),  # unfamiliar frames do not vote
        ("l" * 500, "uncertain", "left", "close_call"),  # doubt does not add up
        ("l" * 500 + "L", "uncertain", "left", "few_frames"),  # one lucky frame
        ("?" * 500 + "L", "uncertain", "left", "few_frames"),  # one frame of the room that slips through
        ("Ll", "uncertain", "left", "few_frames"),
        ("LR", "uncertain", "right", "disagreement"),
        ("LLr", "uncertain", "left", "disagreement"),
        (
            "L" * 500 + "R",
            "uncertain",
            "left",
            "disagreement",
        ),  # that one view may be the only one to show it
        ("??", "unfamiliar", None, None),
        ("?!?", "unfamiliar", "right", None),  # the nearest frame, as the classifier kept it
        ("LLxL", "error", None, None),
    ],
    ids=lambda value: value[-8:] if isinstance(value, str) else None,
)
def test_the_rule(one_label, frames, status, label, reason):
    answer = result(one_label, frames)
    assert (answer.status, answer.label, answer.reason) == (status, label, reason)
    assert answer.frames == len(frames)


@pytest.mark.parametrize("clip", ["L" * 11 + "R" * 9, "R" + "r" * 9, "L" * 99 + "R"], ids=range(3))
def test_other_views_do_not_hide_the_frames_of_a_clip_that_are_ok_with_another_label(one_label, clip):
    answer = result(one_label, [result(one_label, clip), *"L" * 20])
    assert (answer.status, answer.reason) == ("uncertain", "disagreement")


def test_the_figures_are_means_and_the_best_frame_is_the_surest_that_is_ok(one_label):
    lefts = [(0.8, "ok"), (0.9, "ok"), (0.99, "uncertain"), (0.7, "ok")]
    frames = [said(*each, frame=n, heatmap=np.full((1, 1), n)) for n, each in enumerate(lefts)]
    answer = result(one_label, [*frames, "!"])
    assert answer.probabilities == pytest.approx({"left": 0.8475, "right": 0.1525})
    assert (answer.confidence, answer.frame, answer.heatmap.item()) == (pytest.approx(0.8475), 1, 1)


@given(frames=st.text("LRlr?!", min_size=1, max_size=30), times=st.integers(2, 10))
def test_neither_order_nor_repetition_makes_an_exam_ok_and_it_is_no_surer_than_its_frames(
    one_label, frames, times
):
    once, repeated = result(one_label, frames), result(one_label, frames[::-1] * times)
    assert once.status == repeated.status
    if once.status == "ok":
        sure = [FRAMES[name] for name in frames if name in "LR"]
        assert {frame.label for frame in sure} == {once.label}
        assert 2 * len(sure) > len(frames.replace("?", "").replace("!", ""))
        assert once.confidence <= max(frame.confidence for frame in sure) + 1e-9


def test_it_holds_on_to_its_best_frames_alone(one_label):
    exam, frames = Exam(one_label), []
    for left in np.random.default_rng(0).random(200):
        exam.add(frame := said(left))
        frames.append(weakref.ref(frame))
    del frame
    assert sum(frame() is not None for frame in frames) == 2


def test_an_empty_exam_has_no_answer(one_label):
    with pytest.raises(SettingError, match="at least one"):
        Exam(one_label).result()


def view(path, left, right, frame=None):
    """A finding is ok from 0.25 away from even odds."""
    found = {
        name: Finding(
            "ok" if abs(chance - 0.5) >= 0.25 else "uncertain", chance > 0.5, chance, np.array(chance)
        )
        for name, chance in (("left", left), ("right", right))
    }
    status = "ok" if {finding.status for finding in found.values()} == {"ok"} else "uncertain"
    return Prediction(path=path, status=status, model="", findings=found, frame=frame)


@pytest.mark.parametrize(
    ("lefts", "status", "present", "probability"),
    [
        ([0.9, 0.8], "ok", True, 0.85),
        ([0.1, 0.2], "ok", False, 0.15),
        ([0.9, 0.01], "uncertain", True, 0.9),
        ([0.6, 0.01, 0.01], "uncertain", True, 0.6),
        ([0.9] + [0.01] * 99, "uncertain", True, 0.9),
        ([0.6] + [0.1] * 99, "ok", False, 0.1),
        ([0.1, 0.4], "uncertain", False, 0.25),
    ],
)
def test_a_finding_is_not_outvoted_by_views_that_do_not_show_it(
    findings, lefts, status, present, probability
):
    answer = result(findings, [view("a", left, 0.05) for left in lefts])
    assert (answer.status, answer.label, answer.probabilities) == (status, None, None)
    assert answer.as_dict()["findings"] == {
        "left": {"status": status, "present": present, "probability": pytest.approx(probability)},
        "right": {"status": "ok", "present": False, "probability": pytest.approx(0.05)},
    }


@pytest.mark.parametrize("rest", [0.1, 0.6])
def test_other_views_do_not_hide_a_finding_that_one_frame_of_a_clip_shows(findings, rest):
    clip = result(findings, [view("clip", left, 0.1) for left in [0.9] + [rest] * 9])
    answer = result(findings, [clip, *[view("still", 0.1, 0.1)] * 20])
    assert [(each.status, each.present) for each in answer.findings.values()] == [
        ("uncertain", True),
        ("ok", False),
    ]


def test_each_finding_keeps_the_file_and_frame_of_its_own_heatmap(findings):
    clip = result(
        findings, [view("clip", 0.1, 0.8, 0), view("clip", 0.1, 0.95, 1), view("clip", 0.02, 0.9, 2)]
    )
    answer = result(findings, [view("still", 0.9, 0.1), clip])
    places = [(each.path, each.frame, each.heatmap.item()) for each in answer.findings.values()]
    assert places == [("still", None, 0.9), ("clip", 1, 0.95)]
    assert (answer.path, answer.frame, answer.frames) == ("still", None, 4)
