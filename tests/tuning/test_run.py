import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from handmade import halves, write_findings, write_handmade
from samples import GROUP, picture, write_set

from cel_edge import Classifier, DataError, find_images
from cel_edge.model import read_model
from cel_edge.tuning import tune

SAMPLES = Path(__file__).parents[2] / "samples"


def predictions(model, folder):
    return list(Classifier.load(model, keep_unfamiliar=True).predict_many(find_images([folder])))


def loss(model, folder):
    return -np.mean([np.log(r.probabilities[Path(r.path).parent.name]) for r in predictions(model, folder)])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A site with a noisier camera."""
    return write_set(tmp_path_factory.mktemp("site"), 70, seed=5, noise=60)


def test_a_new_site_becomes_familiar_without_retraining(trained, site, tmp_path, run):
    later = write_set(tmp_path / "later", 30, seed=6, noise=60)
    assert "Most of these images are unlike" in run("predict", trained, later).stderr
    assert run("tune", trained, site, "-o", tmp_path / "new").exit_code == 0
    assert np.mean([result.status == "unfamiliar" for result in predictions(tmp_path / "new", later)]) < 0.05
    old, new = read_model(trained), read_model(tmp_path / "new")
    assert [m.sha256 for m in new.manifest.members] == [m.sha256 for m in old.manifest.members]
    assert new.cascade.exact
    assert loss(tmp_path / "new", site) < loss(trained, site)
    assert (trained / "README.md").read_text() in (tmp_path / "new" / "README.md").read_text()


def test_a_sensitivity_reaches_predict(trained, site, tmp_path, run):
    result = run(
        "tune", trained, site, "-o", tmp_path / "new", "--sensitivity", "Down=91%", "--may-differ", "0.05"
    )
    assert "Too little" not in result.stderr
    assert {r.label for r in predictions(tmp_path / "new", site / "down")} == {"down"}
    assert {r.label for r in predictions(trained, site / "down")} != {"down"}


def test_too_little_data_is_said_and_alpha_stays_exact(trained, site, tmp_path, caplog):
    result = tune(trained, site, tmp_path / "new", sensitivity=("ring", 0.99), may_differ=0.001)
    assert not result.promised
    assert result.cascade.exact
    assert "takes 299 patients with ring, and these count as 35" in caplog.text
    assert "α stays exact" in (tmp_path / "new" / "README.md").read_text("utf-8")


def test_its_own_training_set_is_fitted_only_where_it_was_held_out(trained, training_set, tmp_path):
    renamed = shutil.copytree(training_set, tmp_path / "copy")
    for index, path in enumerate(sorted(renamed.glob("*/*"), reverse=True)):
        path.rename(path.with_name(f"{index}.png"))
    cv2.imwrite(str(renamed / "ring" / "new.png"), picture("ring", np.random.default_rng(7)))
    held_out = 360 - sum(read_model(trained).manifest.training.subsets[0])
    assert tune(trained, renamed, tmp_path / "new").lines[0].startswith(f"Fitted on {held_out + 1} images")


def test_the_test_split_is_never_fitted_on(trained, site, other_set, tmp_path):
    shutil.copytree(other_set, tmp_path / "data" / "test")
    with pytest.raises(DataError, match="only a test split"):
        tune(trained, tmp_path / "data", tmp_path / "none")
    shutil.copytree(site, tmp_path / "data" / "train")
    assert tune(trained, tmp_path / "data", tmp_path / "a").model == tune(trained, site, tmp_path / "b").model


@pytest.mark.parametrize(
    ("classes", "options", "cause"),
    [
        (("down", "ring"), [], "none of across"),
        (("across", "down", "ring", "star"), [], "star"),
        (("across", "down", "ring"), [], "too few"),
        (("across", "down", "ring"), ["--sensitivity", "star=0.9"], "star"),
        (("across", "down", "ring"), ["--sensitivity", "ring=95"], "between 0 and 1"),
    ],
)
def test_refusals(trained, tmp_path, run, classes, options, cause):
    result = run(
        "tune", trained, write_set(tmp_path / "data", 2, classes=classes), "-o", tmp_path / "new", *options
    )
    assert result.exit_code == 2
    assert cause in result.stderr
    assert not Path(tmp_path / "new").exists()


@pytest.mark.parametrize("blanks", [1, 6])
def test_failed_exposures_do_not_become_familiar(trained, other_set, tmp_path, caplog, blanks):
    data, rng = shutil.copytree(other_set, tmp_path / "data"), np.random.default_rng(0)
    for index in range(blanks):
        cv2.imwrite(str(data / "ring" / f"blank-{index}.png"), rng.integers(225, 256, (28, 28), np.uint8))
    tune(trained, data, tmp_path / "new")
    assert "ring/blank-0.png" in caplog.text
    assert Classifier.load(tmp_path / "new").predict(data / "ring" / "blank-0.png").status == "unfamiliar"


def test_copies_of_test_images_are_not_fitted_on(trained, site, other_set, tmp_path):
    shutil.copytree(other_set, tmp_path / "data" / "test")
    shutil.copytree(site, tmp_path / "data" / "train")
    shutil.copytree(other_set / "ring", tmp_path / "data" / "train" / "ring" / "leaked")
    assert tune(trained, tmp_path / "data", tmp_path / "new").lines[0].startswith("Fitted on 210 images")


def test_swapped_labels_are_refused(trained, other_set, tmp_path):
    for name, wrong in (("across", "down"), ("down", "ring"), ("ring", "across")):
        shutil.copytree(other_set / name, tmp_path / "data" / wrong)
    with pytest.raises(DataError, match="not clearly better than chance"):
        tune(trained, tmp_path / "data", tmp_path / "new")


def test_a_sensitivity_is_not_dropped_by_tuning_again(site, tmp_path, run):
    model = write_handmade(tmp_path / "screening", offset=(0.0, 1.0))
    assert "repeat --sensitivity" in run("tune", model, site, "-o", tmp_path / "new").stderr


def write_halves(folder, count, lean, seed, spread=18):
    """A site whose pictures are all brighter on the left by `lean`, so that the model misses `right`."""
    rng = np.random.default_rng(seed)
    for label, gap in (("left", 20), ("right", -20)):
        (folder / label).mkdir(parents=True)
        for index in range(count):
            half = (gap + lean + rng.normal(0, spread)) / 2
            pixels = halves(128 + half, 128 - half) + rng.integers(-30, 30, (32, 32))
            cv2.imwrite(str(folder / label / f"{index}.png"), pixels.astype(np.uint8))
    return folder


@pytest.fixture
def agreeing(tmp_path, monkeypatch):
    monkeypatch.setattr("handmade.CONTRARY", [[30.0, 0.0], [0.0, 30.0]])
    return write_handmade(tmp_path / "agreeing", uncertain_below=0.1)


def test_a_class_that_a_shifted_site_hides_is_found_and_its_misses_are_not_ok(agreeing, tmp_path):
    later = write_halves(tmp_path / "later", 200, lean=40, seed=1)
    before = predictions(agreeing, later / "right")
    assert np.mean([each.status == "ok" and each.label == "left" for each in before]) > 0.6

    result = tune(agreeing, write_halves(tmp_path / "site", 150, lean=40, seed=0), tmp_path / "new")
    after = predictions(tmp_path / "new", later / "right")
    assert np.mean([each.label == "right" for each in after]) > 0.75
    assert np.mean([each.status == "ok" and each.label == "left" for each in after]) <= 0.05
    assert np.mean([each.status == "ok" for each in after]) > 0.2
    assert any(line.startswith("right (150 images)") and "wrong and ok" in line for line in result.lines)


def test_a_site_that_cannot_keep_the_promise_gets_no_ok_and_is_pointed_to_retraining(agreeing, tmp_path, run):
    site = write_halves(tmp_path / "site", 100, lean=0, seed=0, spread=55)
    result = run("tune", agreeing, site, "-o", tmp_path / "new")
    assert result.exit_code == 0
    assert "--from" in result.stderr
    assert "ok" not in {each.status for each in predictions(tmp_path / "new", site)}


def test_pictures_of_something_else_filed_as_the_classes_are_refused(tmp_path):
    for index, path in enumerate(sorted(SAMPLES.glob("*/*.png"))):
        folder = tmp_path / "data" / ("NORMAL", "PNEUMONIA")[index % 2]
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)
    with pytest.raises(DataError) as refusal:
        tune("chest-xray", tmp_path / "data", tmp_path / "new")
    assert refusal.value.cause == "no_better_than_chance"


def test_a_few_images_loosen_no_check(trained, other_set, tmp_path):
    tune(trained, write_set(tmp_path / "few", 6, seed=3, noise=10), tmp_path / "new")
    old, new = (read_model(folder).manifest for folder in (trained, tmp_path / "new"))
    assert (new.unfamiliar, new.checks) == (old.unfamiliar, old.checks)
    assert new.uncertain_below >= old.uncertain_below


def test_foreign_examples_shut_their_kind_out(trained, other_set, tmp_path):
    foreign = write_set(tmp_path / "foreign", 20, seed=8, noise=33)
    similar = write_set(tmp_path / "similar", 20, seed=9, noise=30)
    tune(trained, other_set, tmp_path / "plain")
    tune(trained, other_set, tmp_path / "gated", foreign=foreign)
    plain, gated = (
        np.mean([each.status == "ok" for each in predictions(tmp_path / name, similar)])
        for name in ("plain", "gated")
    )
    assert gated < 0.2 < plain
    assert (
        np.mean(
            [
                each.reason in ("foreign", "near_foreign")
                for each in predictions(tmp_path / "gated", other_set)
            ]
        )
        < 0.1
    )


def test_a_target_and_both_its_rates_are_kept_and_shown(agreeing, tmp_path, run):
    site = write_halves(tmp_path / "site", 100, lean=0, seed=0)
    tuned = run(
        "tune", agreeing, site, "-o", tmp_path / "new", "--sensitivity", "right=0.9", "--crop", "square"
    )
    said = [each.label for each in predictions(tmp_path / "new", site / "left")]
    shown = run("inspect", tmp_path / "new").stdout
    for text in (tuned.stdout, shown):
        assert f"for a target of 90.0%, with specificity {said.count('left') / 100:.1%}" in text
    assert "crop square" in shown


def test_each_finding_gets_its_own_offsets_promise_and_target(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.random((300, 2)) < 0.4
    rows = ["path,left,right"]
    for index, present in enumerate(truth):
        left, right = 50 + 50 * present + rng.normal(0, 10, 2)  # so dark that nothing is found
        pixels = halves(left, right) + rng.integers(0, 40, (32, 32))
        cv2.imwrite(str(tmp_path / f"{index}.png"), pixels.astype(np.uint8))
        rows.append(f"{index}.png,{present[0]:d},{present[1]:d}")
    (tmp_path / "labels.csv").write_text("\n".join(rows), "utf-8")
    tune(
        write_findings(tmp_path / "model"),
        tmp_path / "labels.csv",
        tmp_path / "new",
        sensitivity={"right": 0.95},
    )

    paths = [tmp_path / f"{index}.png" for index in range(300)]
    results = list(Classifier.load(tmp_path / "new", keep_unfamiliar=True).predict_many(paths))
    said = np.array([[each.present for each in result.findings.values()] for result in results])
    ok = np.array([[each.status == "ok" for each in result.findings.values()] for result in results])
    assert (said == truth).mean() > 0.95
    assert ok.mean() > 0.7
    assert said[truth[:, 1], 1].mean() >= 0.95
    assert [target.label for target in read_model(tmp_path / "new").manifest.targets] == ["right"]


def test_a_small_unfamiliar_site_does_not_lend_its_offsets_to_the_old_images(trained, other_set, tmp_path):
    result = tune(trained, write_set(tmp_path / "few", 6, seed=3, noise=45), tmp_path / "new")
    assert not result.promised
    assert "ok" not in {each.status for each in predictions(tmp_path / "new", other_set)}


def test_the_training_patients_stay_out_when_it_is_tuned_again(trained, training_set, tmp_path):
    data = shutil.copytree(training_set, tmp_path / "data")
    rng = np.random.default_rng(7)
    for path in data.glob("ring/*_0.png"):
        cv2.imwrite(str(path).replace("_0.png", "_2.png"), picture("ring", rng))
    first = tune(trained, data, tmp_path / "first", group=GROUP)
    assert tune(tmp_path / "first", data, tmp_path / "second", group=GROUP).lines[0] == first.lines[0]
