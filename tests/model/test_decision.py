import json

import numpy as np
import pytest
from handmade import halves, write_findings, write_handmade
from scipy.special import expit

from cel_edge import Classifier
from cel_edge.model import read_model
from cel_edge.model.cascade import Cascade
from cel_edge.model.decision import decide
from cel_edge.model.heads import Head, unproven
from cel_edge.model.manifest import Jury, Promise, Reading


def decided(logits, promise, oddity=None):
    cascade = Cascade((0.6, 0.4), (1.0, 1.0), (0.0, 0.0), 0.7)
    head = Head(None, ("a", "b"), slice(0, 2), cascade, promise=promise)
    decision = decide(head, cascade.replay(np.array(logits, float)[:, None]), [oddity])
    return decision.labels[0], decision.statuses[0], decision.reasons[0]


@pytest.mark.parametrize(
    ("logits", "oddity", "expected"),
    [
        ([[9, 0], [0, 9]], None, (0, "ok", None)),
        ([[1, 0], [0, 0]], None, (0, "uncertain", "close_call")),
        ([[0, 9], [0, 9]], None, (1, "uncertain", "unproven")),
        ([[9, 0], [9, 0]], "unusual", (0, "uncertain", "unusual")),
        ([[9, 0], [9, 0]], "grey", (0, "uncertain", "grey")),
        ([[9, 0], [9, 0]], "near_foreign", (0, "uncertain", "near_foreign")),
        ([[9, 0], [9, 0]], "foreign", (0, "unfamiliar", "foreign")),
        ([[9, 0], [9, 0]], "far", (0, "unfamiliar", "far")),
    ],
)
def test_statuses_and_their_reasons(logits, oddity, expected):
    assert decided(logits, Promise(rate=0.95, ok_from=(0.5, None)), oddity) == expected


def test_the_jury_measures_doubt_and_never_chooses_the_label():
    promise = Promise(rate=0.95, ok_from=(0.01, 0.01), jury=Jury((1.0, 1.0), (0.0, 0.0)))
    assert decided([[1.7, 0], [0, 3]], Promise(rate=0.95, ok_from=(0.01, 0.01)))[:2] == (0, "ok")
    assert decided([[1.7, 0], [0, 3]], promise)[:2] == (0, "uncertain")


def test_an_unproven_model_is_never_ok_even_at_a_margin_of_one():
    assert decided([[900, 0], [900, 0]], unproven(2)) == (0, "uncertain", "unproven")


def test_an_image_exits_early_only_when_every_finding_does(tmp_path):
    classifier = Classifier.load(write_findings(tmp_path / "model"))
    clear = classifier.predict(halves(255, 0))
    assert (clear.status, clear.members_run, clear.label, clear.probabilities) == ("ok", 1, None, None)
    assert clear.as_dict()["findings"] == {
        "left": {"status": "ok", "present": True, "probability": pytest.approx(expit(4), abs=1e-5)},
        "right": {"status": "ok", "present": False, "probability": pytest.approx(expit(-4), abs=1e-5)},
    }
    mixed = classifier.predict(halves(255, 135))
    assert (mixed.status, mixed.members_run) == ("uncertain", 2)
    assert [each.status for each in mixed.findings.values()] == ["ok", "uncertain"]
    assert mixed.findings["left"].probability == pytest.approx(0.6 * expit(4) + 0.4 * expit(8), abs=1e-5)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, 1),
        ({"intended_use": "For halves."}, 2),
        ({"reading": Reading(bits=12)}, 2),
        ({"promise": unproven(2)}, 2),
    ],
)
def test_a_model_takes_the_lowest_format_that_holds_it(tmp_path, keys, expected):
    folder = write_handmade(tmp_path / "model", **keys)
    written = json.loads((folder / "manifest.json").read_text("utf-8"))
    assert written["format"] == expected
    first = "format classes members alpha offset uncertain_below unfamiliar heatmaps self_test stack training"
    assert set(written) == {*first.split(), *keys}
    assert all(getattr(read_model(folder).manifest, key) == value for key, value in keys.items())


def test_a_remembered_crop_applies_and_an_option_replaces_it(tmp_path):
    classifier = Classifier.load(write_handmade(tmp_path / "model", reading=Reading(crop=(0, 0, 32, 32))))
    wide = np.hstack([halves(255, 0), halves(0, 255)])
    assert classifier.predict(wide).label == "left"
    assert next(classifier.predict_many([wide])).label == "left"
    assert classifier.predict(wide, crop=(32, 0, 32, 32)).label == "right"
    assert classifier.predict(wide, crop="none").primary_margin == pytest.approx(0, abs=1e-4)


def test_inspect_says_what_a_model_is_for_and_why_nothing_is_ok(tmp_path, run):
    folder = write_handmade(tmp_path / "model", intended_use="For halves.", promise=unproven(2, "chance"))
    shown = run("inspect", folder).stdout
    assert "For halves." in shown
    assert "Nothing is `ok`, because the model is not clearly better than chance" in shown


@pytest.mark.parametrize(
    ("promise", "expected"), [(Promise(rate=0.95, ok_from=(0.2, 0.2)), "uncertain"), (None, "ok")]
)
def test_a_promise_does_not_cover_the_further_exits_of_a_lower_alpha(tmp_path, promise, expected):
    head = read_model(write_handmade(tmp_path / "model", promise=promise)).heads[0].with_alpha(0.0)
    outcome = head.cascade.replay(np.array([[[1.0, 0], [5, 0]]] * 2))
    assert decide(head, outcome, [None, None]).statuses == [expected, "ok"]
