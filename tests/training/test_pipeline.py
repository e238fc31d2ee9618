import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from samples import GROUP, write_set

from cel_edge import Classifier, OutputError, find_images
from cel_edge.errors import TrainingError
from cel_edge.model import read_model
from cel_edge.training import train
from cel_edge.training.export import graphs
from cel_edge.training.loop import fit
from cel_edge.training.loop.workspace import Workspace
from cel_edge.tuning import tune

QUICK = {"epochs": 3, "device": "cpu", "threads": 1}


@pytest.fixture(scope="module")
def small_set(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("small-set"), 21, size=16, noise=8)


def accuracy(model, folder, **options):
    results = Classifier.load(model, keep_unfamiliar=True, **options).predict_many(find_images([folder]))
    return np.mean([result.label == Path(result.path).parent.name for result in results])


def test_the_exported_model_is_right_on_new_images_and_exact(trained, other_set):
    paths = list(find_images([other_set]))
    default, full = (
        list(Classifier.load(trained, full=f, keep_unfamiliar=True).predict_many(paths))
        for f in (False, True)
    )
    assert accuracy(trained, other_set) > 0.9
    assert [result.label for result in default] == [result.label for result in full]
    assert {result.members_run for result in default} == {1, 3}
    subsets = np.array(read_model(trained).manifest.training.subsets)
    assert (np.diff(subsets, axis=0) <= 0).all()
    assert subsets.min() > 0
    assert [path.name for path in trained.parent.iterdir()] == ["model"]


def test_the_papers_recipe_is_literal(small_set, tmp_path, run, monkeypatch):
    seen, real = [], fit.Trainer.fit
    monkeypatch.setattr(fit, "with_replay", lambda *_: pytest.fail("the paper replays nothing"))
    monkeypatch.setattr(
        fit.Trainer, "fit", lambda self, *given: seen.append(len(given[1])) or real(self, *given)
    )
    options = ["--recipe", "paper", "--complements", 2, "--thresholds", "1,0", "--epochs", 2, "--threads", 1]
    result = run("train", small_set, "-o", tmp_path / "m", *options)
    facts = json.loads(run("inspect", tmp_path / "m", "--json").stdout)
    assert seen == [54, 54, 0]
    assert facts["alpha"] is None
    assert [(m["weight"], m["temperature"]) for m in facts["members"]] == [(pytest.approx(1 / 3), 1.0)] * 3
    assert "X_2 is empty" in result.stderr
    assert result.stdout.splitlines()[1].split() == ["across", "18", "18", "0"]
    assert "The complements" in result.stdout


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("settings", "source"), [({"layers": "tail"}, "features"), ({"complement_size": 48}, 48)]
)
def test_a_timm_backbone_with_a_tail_or_a_closer_look(small_set, tmp_path, settings, source, device):
    train(
        small_set,
        tmp_path / "m",
        backbone="test_efficientnet",
        weights="random",
        size=32,
        beta=[0.7, 0.3],
        **QUICK | {"device": device},
        **settings,
    )
    classifier = Classifier.load(tmp_path / "m", full=True)
    complement = classifier.model.manifest.members[1]
    assert getattr(complement.input, "size", complement.input) == source
    assert classifier.cascade.weights == (0.7, 0.3)
    assert classifier.predict(next(small_set.glob("*/*")), heatmap=True).members_run == 2


def test_a_killed_run_resumes_to_the_same_model_as_an_unbroken_one(small_set, tmp_path, monkeypatch):
    script = f"""
import os
import re
import shutil
from cel_edge.training import train
from cel_edge.training.loop import workspace
save = workspace.Workspace.save
def save_or_die(self, member, state):
    if (member, state["epochs"]) == (1, 2):
        (self.folder / "partial").write_text("half a checkpoint")
        os._exit(9)
    save(self, member, state)
workspace.Workspace.save = save_or_die
train({str(small_set)!r}, {str(tmp_path / "m")!r}, **{QUICK!r})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert not (tmp_path / "m").exists()
    with pytest.raises(OutputError, match="`resume=` or `overwrite=`"):
        train(small_set, tmp_path / "m", **QUICK)
    with pytest.raises(OutputError, match="have changed"):
        train(small_set, tmp_path / "m", resume=True, **QUICK | {"epochs": 4})
    with pytest.raises(OutputError, match="have changed"):
        train(write_set(tmp_path / "other", 21, seed=7, size=16), tmp_path / "m", resume=True, **QUICK)

    saved, real = [], Workspace.save
    monkeypatch.setattr(
        Workspace, "save", lambda self, i, state: saved.append((i, state["epochs"])) or real(self, i, state)
    )
    resumed = train(small_set, tmp_path / "m", resume=True, **QUICK)
    assert train(small_set, tmp_path / "m", resume=True, **QUICK) == resumed
    assert saved == [(1, 2), (1, 3)]
    state = torch.get_rng_state()
    assert train(small_set, tmp_path / "unbroken", **QUICK) == resumed
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(OutputError, match="other data or settings"):
        train(small_set, tmp_path / "m", resume=True, seed=1, **QUICK)


def interrupt(monkeypatch, *arguments, **settings):
    """Train until the first checkpoint is saved."""
    real = Workspace.save

    def save_and_stop(self, member, state):
        real(self, member, state)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Workspace, "save", save_and_stop)
        train(*arguments, **settings)


def test_a_finished_run_leaves_another_runs_checkpoints(trained, training_set, tmp_path, monkeypatch):
    shutil.copytree(trained, tmp_path / "m")
    settings = {"epochs": 5, "complements": 2, "group": GROUP, "device": "cpu", "threads": 1}
    interrupt(monkeypatch, training_set, tmp_path / "m", overwrite=True, seed=1, **settings)
    assert train(training_set, tmp_path / "m", resume=True, **settings).model == read_model(trained).hash
    assert (tmp_path / "m.checkpoints" / "member-0.pt").exists()


@pytest.mark.parametrize("flags", [{}, {"resume": True}, {"overwrite": True}])
def test_a_run_that_is_alive_is_said_to_be_still_running(small_set, tmp_path, monkeypatch, flags):
    interrupt(monkeypatch, small_set, tmp_path / "m", **QUICK)
    alive = Workspace(tmp_path / "m", resume=True, overwrite=False)
    with alive.claimed(), pytest.raises(OutputError, match="still running") as raised:
        train(small_set, tmp_path / "m", **QUICK | flags)
    assert raised.value.cause == "in_use"
    assert alive.load(0)["epochs"] == 1


def test_the_model_keeps_its_promise_its_use_and_its_gate_but_no_path(training_set, tmp_path, run):
    foreign = write_set(tmp_path / "elsewhere", 4, seed=3, noise=60)
    options = ["--ok-accuracy", 0.8, "--intended-use", "Bars *and* rings", "--foreign", foreign]
    result = run("train", training_set, "-o", tmp_path / "m", *options, "--epochs", 3, "--complements", 0)
    manifest = read_model(tmp_path / "m").manifest
    assert (manifest.promise.rate, manifest.intended_use) == (0.8, "Bars *and* rings")
    assert manifest.checks.foreign
    assert "At least 80% of `ok` results" in result.stdout
    assert re.search(
        r"takes [\d.]+ MB\. On one core of this machine, an image takes [\d.]+ ms", result.stdout
    )
    card = (tmp_path / "m" / "README.md").read_text("utf-8")
    assert "At least 80% of `ok` results" in card
    assert "--foreign DIR" in card
    assert not any(b"elsewhere" in path.read_bytes() for path in (tmp_path / "m").iterdir())


def test_a_model_of_colour_gets_one_gate_against_swapped_red_and_blue(tmp_path):
    for name, seed in (("own", 0), ("site", 1)):
        for path in write_set(tmp_path / name, 40, seed=seed, size=16, noise=8).rglob("*.png"):
            cv2.imwrite(str(path), (cv2.imread(str(path)) * (0.5, 0.8, 1)).astype(np.uint8))
    train(tmp_path / "own", tmp_path / "m", complements=0, **QUICK | {"epochs": 12})
    tune(tmp_path / "m", tmp_path / "site", tmp_path / "tuned")
    frames = [cv2.imread(str(path)) for path in find_images([tmp_path / "site"])]
    for model in ("m", "tuned"):
        classifier = Classifier.load(tmp_path / model)
        assert (len(classifier.familiarity.gates), classifier.familiarity.foreign_gates) == (1, [])
        assert {each.status for each in classifier.predict_many(frames, channels="rgb")} == {"unfamiliar"}
        as_told = classifier.predict_many(frames, channels="bgr")
        assert np.mean([each.status == "unfamiliar" for each in as_told]) < 0.1


def test_a_wrong_export_fails_the_run_and_keeps_the_checkpoints(small_set, tmp_path, monkeypatch):
    real = graphs.ComplementGraph.forward
    monkeypatch.setattr(graphs.ComplementGraph, "forward", lambda self, pixels: real(self, pixels.flip(1)))
    with pytest.raises(TrainingError, match=r"complement-1\.onnx: its `logits` differs"):
        train(small_set, tmp_path / "m", **QUICK)
    assert not (tmp_path / "m").exists()
    assert len(list((tmp_path / "m.checkpoints").glob("*.pt"))) == 2


@pytest.mark.parametrize(
    ("output", "cause"), [("handmade", "already exists"), ("handmade/README.md/m", "cannot be written")]
)
def test_a_bad_output_fails_before_the_data_is_read(handmade, tmp_path, run, output, cause):
    result = run("train", tmp_path / "no data", "-o", tmp_path / output)
    assert result.exit_code == 2
    assert cause in result.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file sizes")
def test_a_full_disk_ends_with_a_message_and_no_model(small_set, tmp_path, run):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        result = run("train", small_set, "-o", tmp_path / "m", "--epochs", 1, "--threads", 1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.exit_code == 2
    assert "cannot be written" in result.stderr
    assert not (tmp_path / "m").exists()


def test_without_pytorch_the_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    result = run("train", "data", "-o", "model")
    assert result.exit_code == 2
    assert '".[train]"' in result.stderr
