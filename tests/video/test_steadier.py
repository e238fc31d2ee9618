import pytest
from handmade import PRIMARY, chances, halves, write_findings, write_handmade
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cel_edge import Classifier, Prediction, SettingError, Steadier


def said(left, status="ok"):
    probabilities = {"left": left, "right": 1 - left}
    label = max(probabilities, key=probabilities.get)
    return Prediction(
        path=None,
        status=status,
        label=label,
        confidence=probabilities[label],
        probabilities=probabilities,
        model="",
    )


# Capitals are sure and small letters uncertain. ? is unfamiliar, and ! is unfamiliar with its answer kept.
FRAMES = {
    "L": said(0.9),
    "R": said(0.05),
    "l": said(0.6, "uncertain"),
    "r": said(0.4, "uncertain"),
    "?": Prediction(path=None, status="unfamiliar", model=""),
    "!": said(0.0, "unfamiliar"),
}


def steadied(classifier, frames, times=None):
    steadier = Steadier(classifier, window=5)
    results = map(steadier.add, [FRAMES[frame] for frame in frames], times or range(len(frames)))
    return "".join(
        s.label[0].upper() if s.status == "ok" else s.label[0] if s.label else s.status[0] for s in results
    )


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ("LLLLRLL", "LLLLlLL"),  # a flicker does not change the label
        ("LLLLLRRRRR", "LLLLLllrRR"),  # the old scene is never ok over the new one
        ("lllllll", "lllllll"),  # doubt does not add up to certainty
        ("llllLLLL", "lllllllL"),
        ("LLL??????R", "LLLlllluur"),  # the label is held, then lapses
        ("LLL!!!!!!", "LLLlllluu"),
        ("LLLLR????", "LLLLlllll"),  # what is held does not drift to the last frame's label
        ("????L????", "uuuulllll"),  # one frame of the room that slips through
    ],
)
def test_the_label_over_time(classifier, frames, expected):
    assert steadied(classifier, frames) == expected


@pytest.mark.parametrize("time", [-100, 1.5, 2, 7, 1e9])
def test_earlier_frames_are_forgotten_when_time_goes_back_stops_or_jumps(classifier, time):
    assert steadied(classifier, "LLLR", [0, 1, 2, time]) == "LLLR"
    assert steadied(classifier, "LLL?", [0, 1, 2, time]) == "LLLu"


def test_confidence_is_the_lower_of_the_mean_and_the_newest_frame(classifier):
    steadier = Steadier(classifier, window=5)
    confidences = [steadier.add(said(left), time).confidence for time, left in enumerate([0.7, 0.9, 0.2])]
    assert confidences == pytest.approx([0.7, 0.8, 0.2])


def test_a_mean_within_the_models_margin_is_uncertain(tmp_path):
    strict = Classifier.load(write_handmade(tmp_path / "strict", uncertain_below=0.6), device="cpu")
    assert steadied(strict, "LLLLRL") == "LLLLll"


@settings(max_examples=50, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from(list(FRAMES)), st.floats(0, 2))))
def test_it_is_ok_only_if_the_frame_is_and_never_surer(classifier, frames):
    steadier = Steadier(classifier)
    for name, time in frames:
        steady, own = steadier.add(FRAMES[name], time), FRAMES[name]
        if steady.status == "ok":
            assert (own.status, own.label) == ("ok", steady.label)
            assert steady.confidence <= own.confidence


def test_an_app_pushes_its_own_frames(classifier):
    steadier, frame = Steadier(classifier), halves(200, 40)[..., None].repeat(3, axis=2)
    steady = steadier.push(frame, 12.0, channels="bgr", crop="square")
    assert (steady.status, steady.label) == ("ok", "left")
    assert steady.confidence == pytest.approx(chances(PRIMARY, 200, 40)[0], abs=1e-5)
    steadier.reset()
    assert steadier.push(halves(90, 110), 12.1).label == "right"


def test_each_finding_is_steadied_alone(tmp_path):
    steadier = Steadier(Classifier.load(write_findings(tmp_path / "findings")), window=5)
    steady = [steadier.push(halves(255, right), time) for time, right in enumerate([0, 0, 0, 255, 0])]
    assert [each.status for each in steady] == ["ok", "ok", "ok", "uncertain", "ok"]
    assert [(each.status, each.present) for each in steady[3].findings.values()] == [
        ("ok", True),
        ("uncertain", False),
    ]
    assert steady[3].findings["right"].probability == steady[3].prediction.findings["right"].probability
    assert steady[3].label is None


@pytest.mark.parametrize(("window", "time"), [(-1, 0), (float("nan"), 0), (1, float("nan"))])
def test_bad_numbers_are_refused(classifier, window, time):
    with pytest.raises(SettingError):
        Steadier(classifier, window).add(FRAMES["L"], time)
