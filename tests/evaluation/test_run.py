import json
import shutil
import subprocess
import sys
from collections import Counter

import cv2
import numpy as np
import pytest
from handmade import write_handmade
from msgspec.structs import replace
from samples import CLASSES, GROUP, write_set
from scipy.stats import binomtest
from sklearn import metrics

from cel_edge import Classifier
from cel_edge.evaluation import Estimate, evaluate
from cel_edge.evaluation.tables import cells
from cel_edge.inference.members import Members
from cel_edge.model import read_model, write_model

# The handmade primary names the brighter half. Its complement overturns that on the close calls.
WORKED = {
    "left/clear.png": (250, 10),
    "left/wrong.png": (20, 240),
    "left/mended.png": (110, 130),
    "right/clear.png": (5, 245),
    "right/mended.png": (140, 120),
    "right/spoilt.png": (100, 120),
}


@pytest.mark.parametrize("choice", [{}, {"alpha": 0.05}, {"full": True}])
def test_figures_are_those_of_predict(altered, tmp_path, choice):
    model, data = altered(uncertain_below=0.5), write_set(tmp_path / "data", 40, seed=2)
    for index, label in enumerate(CLASSES * 2):
        noise = np.random.default_rng(index).integers(0, 2, (28, 28), np.uint8) * 255
        cv2.imwrite(str(data / label / f"noise-{index}.png"), noise)
    paths = sorted(data.glob("*/*.png"))

    def predict(**options):
        return list(Classifier.load(model, keep_unfamiliar=True, **options).predict_many(paths))

    rows, found = predict(**choice), evaluate(model, data, **choice).as_dict()
    truth, said = np.array([p.parent.name for p in paths]), np.array([row.label for row in rows])
    primary, full = (
        np.array([row.label for row in predict(**how)]) for how in ({"alpha": 0}, {"full": True})
    )
    statuses, ok = Counter(row.status for row in rows), np.array([row.status == "ok" for row in rows])
    assert set(statuses) == {"ok", "uncertain", "unfamiliar"}
    probabilities = [list(row.probabilities.values()) for row in rows]
    expected = {
        "images": 126,
        "accuracy": metrics.accuracy_score(truth, said),
        "primary_accuracy": metrics.accuracy_score(truth, primary),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, said),
        "auc": metrics.roc_auc_score(truth, probabilities, multi_class="ovr"),
        "early_exit_rate": np.mean([row.members_run == 1 for row in rows]),
        "differ_from_full_sum": (said != full).sum(),
        "ok_accuracy": metrics.accuracy_score(truth[ok], said[ok]),
        **{f"{status}_rate": count / 126 for status, count in statuses.items()},
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert found["confusion"] == metrics.confusion_matrix(truth, said).tolist()
    assert found["model"] == rows[0].model
    for figures, label in zip(found["classes"], CLASSES, strict=True):
        own = truth == label
        assert figures["sensitivity"] == pytest.approx(metrics.recall_score(own, said == label))
        assert figures["specificity"] == pytest.approx(metrics.recall_score(~own, said != label))
        assert figures["precision"] == pytest.approx(metrics.precision_score(own, said == label))
        assert figures["ok_sensitivity"] == pytest.approx(metrics.recall_score(own, ok & (said == label)))


def test_members_side_by_side(handmade, write_halves):
    result = evaluate(handmade, write_halves(WORKED))
    assert [(c.name, c.accuracy.value, c.mended, c.made) for c in result.comparison] == [
        ("primary", 3 / 6, 0, 0),
        ("complement 1", 3 / 6, 3, 3),
        ("full sum", 4 / 6, 2, 1),
        ("cascade", 4 / 6, 2, 1),
    ]
    assert result.comparison[-1].p_value == pytest.approx(binomtest(2, 3).pvalue)
    assert "mended 2" in result.verdict
    assert (result.early_exit_rate.value, result.unfamiliar_rate, result.exact) == (0.5, None, True)


def test_experts_are_named_as_such(handmade, write_halves, tmp_path):
    model = read_model(handmade)
    primary, second = model.manifest.members
    manifest = replace(model.manifest, members=(primary, replace(second, file="expert-1.onnx")))
    write_model(
        model.changed(manifest, {"expert-1.onnx": model.files[second.file]}), "", tmp_path / "m", False
    )
    assert evaluate(tmp_path / "m", write_halves(WORKED)).comparison[1].name == "expert 1"


def test_a_lower_alpha_counts_the_labels_that_differ(run, handmade, write_halves):
    found = json.loads(run("evaluate", handmade, write_halves(WORKED), "--json", "--alpha", 0).stdout)
    assert (found["differ_from_full_sum"], found["exact"], found["alpha"]) == (3, False, 0)


def test_intervals_are_by_patient(handmade, write_halves):
    data = write_halves({f"left/patient-{index // 4}_{index}.png": (200 + index, 0) for index in range(12)})
    for group, trials in ((".*", 12), (GROUP, 3)):
        result = evaluate(handmade, data, group=group)
        assert result.patients == trials
        assert result.accuracy.low == pytest.approx(
            binomtest(trials, trials).proportion_ci(method="wilson").low
        )


def test_each_network_sees_each_image_once(trained, other_set, monkeypatch):
    seen, original = Counter(), Members._run

    def counting(self, index, pictures, *rest):
        seen[index] += len(pictures)
        return original(self, index, pictures, *rest)

    monkeypatch.setattr(Members, "_run", counting)
    evaluate(trained, other_set, threads=1, device="cpu")
    assert seen == {0: 240, 1: 240, 2: 240}


def test_classes_match_by_name_and_what_cannot_be_known_is_null(run, handmade, write_halves):
    done = run("evaluate", handmade, write_halves({"RIGHT/only.png": (0, 255)}), "--json")
    found = json.loads(done.stdout)
    left, right = found["classes"]
    assert (done.exit_code, found["accuracy"], found["confusion"]) == (0, 1, [[0, 0], [0, 1]])
    assert found["auc"] is found["auc_interval"] is None
    assert left["sensitivity"] is left["precision"] is right["specificity"] is None
    assert left["specificity"] == right["sensitivity"] == found["balanced_accuracy"] == 1
    assert "no image of left" in done.stderr


def test_without_complements(altered, trained, other_set, tmp_path):
    primary = replace(read_model(trained).manifest.members[0], weight=1.0)
    model = altered(members=(primary,), heatmaps=None, unfamiliar=None, self_test=None, alpha=None)
    result = evaluate(model, other_set, report=tmp_path / "report.html")
    assert result.accuracy == result.primary_accuracy
    assert "no complements" in result.verdict
    assert "as α varies" not in (tmp_path / "report.html").read_text("utf-8")


def test_unreadable_images_are_named_and_fail_the_run(run, handmade, write_halves):
    data = write_halves(WORKED)
    (data / "left" / "broken.png").write_bytes(b"not a picture")
    done = run("evaluate", handmade, data, "--json")
    found = json.loads(done.stdout)
    assert (done.exit_code, found["images"]) == (1, 6)
    assert [image["path"] for image in found["unreadable"]] == ["left/broken.png"]
    assert "left/broken.png" in done.stderr


def test_nothing_to_evaluate(run, handmade, write_halves):
    data = write_halves({"middle/a.png": (1, 2)})
    done = run("evaluate", handmade, data)
    assert (done.exit_code, "no class 'middle'" in done.stderr) == (2, True)
    shutil.move(data / "middle", data / "left")
    (data / "left" / "a.png").write_bytes(b"not a picture")
    done = run("evaluate", handmade, data)
    assert (done.exit_code, done.stdout, "left/a.png" in done.stderr) == (2, "", True)


@pytest.mark.posix  # Windows allows no control code in a name
def test_the_terminal_shows_names_as_text(run, tmp_path, write_halves):
    name = "[red]\x1b[2J"
    model = write_handmade(tmp_path / "model", classes=(name, "right"))
    done = run(
        "evaluate", model, write_halves({k.replace("left", name): v for k, v in WORKED.items()}), color=True
    )
    assert "\x1b" not in done.output
    assert "[red]\\x1b[2J" in done.stdout
    assert "66.7% (30.0–90.3)" in done.stdout  # Wilson's interval for 4 of 6


def test_a_figure_short_of_perfect_is_not_rounded_to_it():
    assert str(cells.percent(Estimate(0.9996, 0.9990, 1.0))) == "99.96% (99.9–100.0)"


def test_figures_need_no_extra(handmade, write_halves):
    code = (
        "import sys; from cel_edge.evaluation import evaluate; evaluate(*sys.argv[1:]); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, handmade, write_halves(WORKED)], text=True)
    assert not {"torch", "scipy", "sklearn", "matplotlib", "jinja2"} & set(loaded.split())
