import csv
import json

import msgspec
import numpy as np
import pytest
from handmade import write_findings, write_handmade
from scipy.stats import binomtest
from sklearn import metrics

from cel_edge import Classifier, DataError, SettingError
from cel_edge.datasets import digest
from cel_edge.evaluation import Evaluation, evaluate
from cel_edge.fitting.fitted import with_fitted
from cel_edge.model import read_model, write_model
from cel_edge.model.manifest import Promise, Reading


@pytest.fixture
def other(tmp_path):
    """Write the clinic's model with some changes."""

    def write(**changes):
        usual = {"classes": ("normal", "sick"), "promise": Promise(rate=0.95, ok_from=(0.5, 0.5))}
        return write_handmade(tmp_path / "other", weights=(0.9, 0.1), **usual | changes)

    return write


def test_a_model_that_misses_the_disease_is_worse(run, clinic, other, tmp_path):
    new, rows = other(offset=(3.0, 0.0)), tmp_path / "rows.csv"
    predicted = list(
        Classifier.load(new).predict_many(clinic.sheet.parent / f"{at}.png" for at in range(160))
    )
    flagged, ok = np.array([(row.label == "sick", row.status == "ok") for row in predicted]).T
    done = run("evaluate", new, clinic.sheet, "--against", clinic.model, "--json", "-o", rows)
    found = json.loads(done.stdout)["against"]
    differences = {each["figure"]: each for each in found["differences"]}

    assert differences["sensitivity"]["old"] == pytest.approx(
        metrics.recall_score(clinic.sick, clinic.flagged)
    )
    assert differences["sensitivity"]["new"] == pytest.approx(metrics.recall_score(clinic.sick, flagged))
    assert (differences["sensitivity"]["outcome"], differences["specificity"]["outcome"]) == (
        "worse",
        "better",
    )
    assert differences["auc"]["old"] == pytest.approx(metrics.roc_auc_score(clinic.sick, clinic.scores))
    (_, mended), (made, _) = metrics.confusion_matrix(clinic.flagged == clinic.sick, flagged == clinic.sick)
    assert (found["mended"], found["made"]) == (mended, made)
    assert found["p_value"] == pytest.approx(binomtest(mended, mended + made).pvalue)
    assert (found["outcome"], found["no_worse"], found["worse_classes"]) == ("worse", False, ["sick"])

    differing = np.flatnonzero((flagged != clinic.flagged) | (ok != clinic.ok))
    assert {each["path"] for each in found["changed"]} == {f"{at}.png" for at in differing}
    first = found["changed"][0]
    assert (first["true_label"], first["new_label"], first["new_status"]) == ("sick", "normal", "ok")
    with rows.open(newline="", encoding="utf-8") as file:
        assert sum(row["old_label"] != row["label"] for row in csv.DictReader(file)) == mended + made


def test_a_model_that_is_never_ok_is_worse(clinic, other):
    silent = other(promise=Promise(rate=0.95, ok_from=(None, None)))
    assert "loses in right ok results" in evaluate(silent, clinic.sheet, against=clinic.model).against.verdict


def test_no_worse_takes_enough_images(clinic, other):
    twin = other(classes=("NORMAL", "Sick"))
    assert evaluate(twin, clinic.sheet, against=clinic.model).against.outcome == "no worse"
    strict = evaluate(twin, clinic.sheet, against=clinic.model, tolerance=0.01).against
    assert (strict.outcome, strict.no_worse, strict.changed) == ("undecided", False, ())
    assert evaluate(twin, clinic.sheet, against=twin, tolerance=0.01).against.no_worse


def test_a_report_without_images_does_not_name_the_files_that_changed(clinic, other, tmp_path):
    old = other(offset=(3.0, 0.0))
    result = evaluate(
        clinic.model, clinic.sheet, against=old, report=tmp_path / "r.html", report_images=False
    )
    page = (tmp_path / "r.html").read_text("utf-8")
    assert result.against.changed
    assert (result.against.verdict in page, ".png" in page) == (True, False)


def test_a_result_can_be_stored_and_read_again(clinic, other):
    result = evaluate(clinic.model, clinic.sheet, against=other(offset=(3.0, 0.0)), by="View")
    assert msgspec.json.decode(msgspec.json.encode(result), type=Evaluation) == result


def test_a_better_model(run, clinic, other):
    shown = run(
        "evaluate", clinic.model, clinic.sheet, "--against", other(primary=[[0, 8.0], [8.0, 0]])
    ).stdout
    assert "The new model is no worse" in shown
    assert "clearly better in sensitivity" in shown


def test_classes_match_by_name_and_one_that_the_old_model_lacks_is_left_out(tmp_path, write_halves):
    old = write_handmade(tmp_path / "old", classes=("b", "gone"))
    new = write_handmade(tmp_path / "new", classes=("new", "b"))
    data = write_halves({"b/left.png": (250, 0), "b/right.png": (0, 250), "new/a.png": (240, 0)})
    result = evaluate(new, data, against=old)
    assert (result.images, result.against.images, result.against.left_out) == (3, 2, 1)
    assert [(c.path, c.old_label, c.new_label) for c in result.against.changed] == [
        ("b/left.png", "b", "new"),
        ("b/right.png", "gone", "b"),
    ]


def test_images_that_the_old_model_was_fitted_on_are_not_compared(handmade, write_distinct, tmp_path):
    data = write_distinct([f"left/patient-{at // 2}_{at}.png" for at in range(6)])
    files = sorted(data.glob("*/*"))
    for name, fitted in (("some", files[:1]), ("all", files)):
        write_model(
            with_fitted(read_model(handmade), trained=map(digest, fitted)), "", tmp_path / name, False
        )
    result = evaluate(handmade, data, against=tmp_path / "some", group="patient-.")
    assert (result.images, result.against.images) == (6, 4)
    with pytest.raises(DataError, match="no image is left"):
        evaluate(handmade, data, against=tmp_path / "all")


def test_each_model_reads_images_in_its_own_way(handmade, write_halves, tmp_path):
    data = write_halves({"left/a.png": (250, 0)})
    cropping = write_handmade(
        tmp_path / "cropping", reading=Reading(crop=(0, 0, 16, 32)), uncertain_below=0.5
    )
    assert evaluate(cropping, data).crop == (0, 0, 16, 32)
    (changed,) = evaluate(handmade, data, against=cropping).against.changed
    assert (changed.old_status, changed.new_status) == ("uncertain", "ok")


def test_models_that_cannot_be_compared_are_refused_before_the_work(handmade, tmp_path):
    with pytest.raises(SettingError, match="no class in common"):
        evaluate(handmade, "no data", against=write_handmade(tmp_path / "m", classes=("a", "b")))
    with pytest.raises(SettingError, match="model of findings"):
        evaluate(handmade, "no data", against=write_findings(tmp_path / "f"))
