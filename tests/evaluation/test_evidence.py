"""The positive class, statuses, subgroups and rows, against scikit-learn and SciPy on `predict`'s results."""

import csv
import json

import numpy as np
import pytest
from handmade import write_handmade
from scipy.stats import fisher_exact
from sklearn import metrics
from sklearn.utils.class_weight import compute_sample_weight

from cel_edge import OutputError, SettingError
from cel_edge.evaluation import evaluate
from cel_edge.model.manifest import Promise


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("prevalence", [None, 0.02])
def test_the_figures_of_the_positive_class(clinic, prevalence):
    sick, flagged, ok = clinic.sick, clinic.flagged, clinic.ok
    weights = (
        np.where(sick, prevalence / sick.sum(), (1 - prevalence) / (~sick).sum()) if prevalence else None
    )
    found = evaluate(clinic.model, clinic.sheet, prevalence=prevalence).as_dict()
    expected = {
        "sensitivity": metrics.recall_score(sick, flagged),
        "specificity": metrics.recall_score(~sick, ~flagged),
        "prevalence": prevalence or 0.4,
        "ppv": metrics.precision_score(sick, flagged, sample_weight=weights),
        "npv": metrics.precision_score(~sick, ~flagged, sample_weight=weights),
        "ok_ppv": metrics.precision_score(sick, flagged & ok, sample_weight=weights),
        "ok_npv": metrics.precision_score(~sick, ~flagged & ok, sample_weight=weights),
        "cleared": metrics.confusion_matrix(sick[ok], flagged[ok])[1, 0],
        "cleared_rate": metrics.recall_score(sick, ~flagged & ok),
    }
    assert (found["positive"], found["cleared"] > 0) == ("sick", True)
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_each_operating_point_is_the_best_that_reaches_its_target(clinic):
    false, true, _ = metrics.roc_curve(clinic.sick, clinic.scores, drop_intermediate=False)
    points = evaluate(clinic.model, clinic.sheet).operating_points
    assert len(points) == 7  # a healthy image has the highest score, so 99% specificity finds nobody
    for point in points:
        figure, target = point.target.removesuffix("%").split()
        flagged = clinic.scores >= point.threshold - 1e-9
        assert point.sensitivity.value == pytest.approx(metrics.recall_score(clinic.sick, flagged))
        assert point.ppv.value == pytest.approx(metrics.precision_score(clinic.sick, flagged))
        assert getattr(point, figure).value >= int(target) / 100
        if figure == "sensitivity":
            assert point.specificity.value == pytest.approx(1 - false[true >= int(target) / 100].min())
        else:
            assert point.sensitivity.value == pytest.approx(true[1 - false >= int(target) / 100].max())


def test_what_ok_is_worth(clinic):
    sick, flagged, ok = clinic.sick, clinic.flagged, clinic.ok
    found = evaluate(clinic.model, clinic.sheet).as_dict()
    by_status = found["confusion_by_status"]
    assert by_status["ok"] == metrics.confusion_matrix(sick[ok], flagged[ok]).tolist()
    assert by_status["uncertain"] == metrics.confusion_matrix(sick[~ok], flagged[~ok]).tolist()
    assert [each["wrong_ok"] for each in found["classes"]] == [by_status["ok"][0][1], by_status["ok"][1][0]]
    weights = compute_sample_weight("balanced", sick) * ok
    assert found["ok_balanced_accuracy"] == pytest.approx(
        metrics.accuracy_score(sick, flagged, sample_weight=weights)
    )
    assert (found["promised_ok_accuracy"], found["intended_use"]) == (0.95, "Tests.")


@pytest.mark.parametrize(
    ("rate", "ok_from", "kept", "words"),
    [
        (0.99, 0.5, False, "clearly broken"),
        (0.6, 0.5, True, "clearly kept"),
        (0.85, 0.5, None, "too few to prove"),
        (0.95, None, None, "No result here is ok"),
    ],
)
def test_the_promise_is_set_beside_the_images(clinic, tmp_path, rate, ok_from, kept, words):
    promise = Promise(rate=rate, ok_from=(ok_from, ok_from))
    model = write_handmade(tmp_path / "m", classes=("normal", "sick"), weights=(0.9, 0.1), promise=promise)
    result = evaluate(model, clinic.sheet)
    assert (result.promise_kept, words in result.promise[-1]) == (kept, True)


def test_the_tables_lead_with_the_disease(run, clinic):
    shown = run("evaluate", clinic.model, clinic.sheet, "--prevalence", "2%", "--by", "view").stdout
    cleared = (clinic.sick & ~clinic.flagged & clinic.ok).sum()
    assert shown.split("\n\n")[1].startswith(
        f"Positive: sick\n{cleared} of 64 positive images came back ok and negative."
    )
    for words in (
        "Intended use: Tests.",
        "prevalence of 2.0%",
        "Clearly worse where View is AP: specificity",
    ):
        assert words in shown


def test_a_wrong_disease_is_not_a_cleared_patient(tmp_path, write_halves, monkeypatch):
    matrix = [[8.0, 0.0, 4.5], [0.0, 8.0, 4.5]]  # the third class is for halves that are alike
    monkeypatch.setattr("handmade.CONTRARY", matrix)
    model = write_handmade(tmp_path / "m", classes=("normal", "otitis", "wax"), primary=matrix)
    images = {"normal/a.png": (250, 0), "otitis/as-wax.png": (200, 200), "wax/as-normal.png": (240, 0)}
    result = evaluate(model, write_halves(images))
    assert (result.positive, result.sensitivity.value, result.cleared, result.wrong_ok) == (
        "not normal",
        0.5,
        1,
        2,
    )


def test_subgroups(run, clinic):
    done = run("evaluate", clinic.model, clinic.sheet, "--json", "--by", "View", "--by", "age")
    ap, pa, *ages = json.loads(done.stdout)["subgroups"]
    for group in (ap, pa):
        own = clinic.view == group["value"]
        sick, flagged = clinic.sick[own], clinic.flagged[own]
        assert (group["column"], group["images"]) == ("View", 80)
        assert group["accuracy"] == pytest.approx(metrics.accuracy_score(sick, flagged))
        assert group["sensitivity"] == pytest.approx(metrics.recall_score(sick, flagged))
        assert group["auc"] == pytest.approx(metrics.roc_auc_score(sick, clinic.scores[own]))
    assert "clearly worse: View AP." in done.stderr
    table = [group["confusion"][0] for group in (ap, pa)]
    assert ap["worse"][0]["figure"] == "specificity"
    assert ap["worse"][0]["p_value"] == pytest.approx(6 * fisher_exact(table, alternative="less").pvalue)
    assert [group["column"] for group in ages] == ["Age"] * 4
    assert sum(group["images"] for group in ages) == 160
    assert not any(group["worse"] for group in (pa, *ages))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"by": "sex"}, "other columns are View, Age"),
        ({"prevalence": 5}, "such as 0.05"),
        ({"prevalence": float("nan")}, "between 0 and 1"),
        ({"positive": "ill"}, "only normal, sick"),
        ({"tolerance": 5}, "such as 0.05"),
        ({"per": "patient"}, "one of file, folder, study"),
    ],
)
def test_bad_settings(tmp_path, write_sheet, settings, cause):
    model = write_handmade(tmp_path / "m", classes=("normal", "sick"))
    sheet = write_sheet([{"shades": (9, 9), "label": "sick", "View": "AP", "Age": 3}])
    with pytest.raises(SettingError, match=cause):
        evaluate(model, sheet, **settings)


def test_settings_that_the_set_or_the_model_cannot_serve(run, handmade, write_halves):
    data = write_halves({"left/a.png": (9, 0)})
    assert "--by names a column of a sheet" in run("evaluate", handmade, data, "--by", "age").stderr
    assert "say which that is with --positive" in run("evaluate", handmade, data, "--prevalence", 0.1).stderr


def test_a_row_for_each_image(clinic, tmp_path):
    evaluate(clinic.model, clinic.sheet, by=["View"], output=tmp_path / "rows.csv")
    rows = sorted(read_rows(tmp_path / "rows.csv"), key=lambda row: int(row["path"].removesuffix(".png")))
    assert [row["true_label"] == "sick" for row in rows] == clinic.sick.tolist()
    assert [row["label"] == "sick" for row in rows] == clinic.flagged.tolist()
    assert [row["status"] == "ok" for row in rows] == clinic.ok.tolist()
    assert [float(row["p(sick)"]) for row in rows] == pytest.approx(clinic.scores)
    assert [row["View"] for row in rows] == clinic.view.tolist()
    assert "Age" not in rows[0]


def test_rows_keep_users_text_as_text_and_name_unreadable_images(handmade, write_sheet, tmp_path):
    sheet = write_sheet([{"shades": (250, at), "label": "left", "status": "=1+1"} for at in range(2)])
    (sheet.parent / "1.png").write_bytes(b"not a picture")
    evaluate(handmade, sheet, by="status", output=tmp_path / "rows.csv")
    good, bad = read_rows(tmp_path / "rows.csv")
    assert (good["status"], good["sheet:status"]) == ("ok", "'=1+1")
    assert (bad["path"], bad["status"], bool(bad["error"])) == ("1.png", "error", True)


@pytest.mark.parametrize(
    ("name", "cause"), [("data/labels.csv", "sheet of labels"), ("rows.xlsx", "ends in .csv")]
)
def test_rows_never_replace_the_labels_nor_pass_for_another_format(
    handmade, write_sheet, tmp_path, name, cause
):
    sheet = write_sheet([{"shades": (250, 0), "label": "left"}])
    with pytest.raises(OutputError, match=cause):
        evaluate(handmade, sheet, output=tmp_path / name, overwrite=True)
