import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from handmade import write_handmade
from samples import write_set

from cel_edge import Classifier, DataError, find_images
from cel_edge.model import read_model
from cel_edge.tuning import tune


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
    assert "cel-edge tune" in run("predict", trained, later).stderr
    assert run("tune", trained, site, "-o", tmp_path / "new").exit_code == 0
    assert np.mean([result.status == "unfamiliar" for result in predictions(tmp_path / "new", later)]) < 0.05
    old, new = read_model(trained), read_model(tmp_path / "new")
    assert [m.sha256 for m in new.manifest.members] == [m.sha256 for m in old.manifest.members]
    assert new.cascade.exact
    assert loss(tmp_path / "new", site) < loss(trained, site)
    assert (trained / "README.md").read_text() in (tmp_path / "new" / "README.md").read_text()


def test_a_sensitivity_reaches_predict(trained, site, tmp_path, run):
    result = run(
        "tune", trained, site, "-o", tmp_path / "new", "--sensitivity", "Down=95%", "--may-differ", "0.05"
    )
    assert "Too little" not in result.stderr
    assert {r.label for r in predictions(tmp_path / "new", site / "down")} == {"down"}
    assert {r.label for r in predictions(trained, site / "down")} != {"down"}


def test_too_little_data_is_said_and_alpha_stays_exact(trained, site, tmp_path, caplog):
    result = tune(trained, site, tmp_path / "new", sensitivity=("ring", 0.99), may_differ=0.001)
    assert not result.promised
    assert result.cascade.exact
    assert "takes 299 patients with ring, and these count as 70" in caplog.text
    assert "α stays exact" in (tmp_path / "new" / "README.md").read_text("utf-8")


def test_its_own_training_set_is_fitted_only_where_it_was_held_out(trained, training_set, tmp_path):
    renamed = shutil.copytree(training_set, tmp_path / "copy")
    for index, path in enumerate(sorted(renamed.glob("*/*"), reverse=True)):
        path.rename(path.with_name(f"{index}.png"))
    result = tune(trained, renamed, tmp_path / "new")
    assert result.cascade.temperatures == pytest.approx(read_model(trained).cascade.temperatures, rel=0.01)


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
    with pytest.raises(DataError, match="worse than chance"):
        tune(trained, tmp_path / "data", tmp_path / "new")


def test_a_sensitivity_is_not_dropped_by_tuning_again(site, tmp_path, run):
    model = write_handmade(tmp_path / "screening", offset=(0.0, 1.0))
    assert "repeat --sensitivity" in run("tune", model, site, "-o", tmp_path / "new").stderr
