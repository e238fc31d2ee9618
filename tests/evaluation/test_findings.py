import csv
from types import SimpleNamespace

import numpy as np
import pytest
from handmade import write_findings
from sklearn import metrics

from cel_edge import Classifier
from cel_edge.evaluation import evaluate

NAMES = ("left", "right")


@pytest.fixture
def chests(tmp_path, write_sheet):
    """A model of findings, a sheet with some unknown labels, and the rows of `predict`."""
    rng = np.random.default_rng(0)
    truth = (rng.random((90, 2)) < (0.2, 0.4)).astype(int)
    shades = np.clip(rng.normal(70 + 120 * truth, 55), 0, 255).astype(int)
    truth[::9, 0] = -1
    sheet = write_sheet(
        {"shades": own, "left": "" if left < 0 else left, "right": right, "view": "AP" if at % 2 else "PA"}
        for at, (own, (left, right)) in enumerate(zip(shades, truth, strict=True))
    )
    model = write_findings(tmp_path / "findings")
    rows = list(Classifier.load(model).predict_many(sheet.parent / f"{at}.png" for at in range(90)))
    return SimpleNamespace(model=model, sheet=sheet, truth=truth, rows=rows)


def test_each_finding_is_measured_where_its_truth_is_known(chests):
    result = evaluate(chests.model, chests.sheet)
    aucs, oks = [], []
    for figures, name, truth in zip(result.as_dict()["findings"], NAMES, chests.truth.T, strict=True):
        answers = [row.findings[name] for row, known in zip(chests.rows, truth >= 0, strict=True) if known]
        present = truth[truth >= 0] == 1
        said, ok = np.array([(each.present, each.status == "ok") for each in answers]).T
        aucs.append(metrics.roc_auc_score(present, [each.probability for each in answers]))
        oks += ok.tolist()
        assert (figures["name"], figures["images"]) == (name, len(answers))
        assert (figures["auc"], figures["ok_rate"]) == pytest.approx((aucs[-1], ok.mean()))
        assert figures["sensitivity"] == pytest.approx(metrics.recall_score(present, said))
        by_truth = metrics.recall_score(present[ok], said[ok], average=None)
        assert [each["ok_accuracy"] for each in figures["classes"]] == pytest.approx(by_truth)
    assert (result.images, len(oks)) == (90, 170)
    assert (result.auc.value, result.ok_rate.value) == pytest.approx((np.mean(aucs), np.mean(oks)))
    assert result.balanced_accuracy.value == pytest.approx(
        np.mean([f.balanced_accuracy.value for f in result.findings])
    )
    assert result.early_exit_rate.value == pytest.approx(
        np.mean([row.members_run == 1 for row in chests.rows])
    )


def test_every_option_works_with_findings(run, chests, tmp_path):
    old = write_findings(tmp_path / "old", ok_from=0.99)
    options = ["--positive", "Right", "--prevalence", 0.1, "--by", "view", "--against", old]
    outputs = ["-o", tmp_path / "rows.csv", "--report", tmp_path / "report.html"]
    done = run("evaluate", chests.model, chests.sheet, *options, *outputs)
    page = (tmp_path / "report.html").read_text("utf-8")
    for words in (
        "Positive: right",
        "Mean AUC",
        "Status ok by finding",
        "By view, for right",
        "better in right ok results",
    ):
        assert words in done.stdout
        assert words in page
    assert "<b>left</b>: said" in page
    with (tmp_path / "rows.csv").open(newline="", encoding="utf-8") as file:
        rows = {row["path"]: row for row in csv.DictReader(file)}
    assert (rows["0.png"]["true_label(left)"], len(rows)) == ("", 90)
    assert float(rows["1.png"]["p(left)"]) == pytest.approx(chests.rows[1].findings["left"].probability)


def test_a_finding_that_the_sheet_lacks_is_in_no_figure(run, tmp_path, write_sheet):
    sheet = write_sheet(
        {"shades": (at, 250 * (at % 2)), "right": at % 2, "other": at // 2} for at in range(4)
    )
    result = evaluate(write_findings(tmp_path / "findings"), sheet, report=tmp_path / "report.html")
    assert ([each.name for each in result.findings], result.auc.value) == (["right"], 1)
    assert any("left, so the mean AUC covers only the rest" in note for note in result.notes)
