"""Independent members, averaged or stacked, and members on frozen layers."""

import json

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from cel_edge import Classifier, find_images
from cel_edge.model import read_model
from cel_edge.training import run as running
from cel_edge.training import train
from cel_edge.training.loop import fit
from cel_edge.training.loop.workspace import Workspace
from cel_edge.training.plan import Plan
from cel_edge.training.publish import calibrate
from cel_edge.tuning import tune

QUICK = {"epochs": 2, "device": "cpu", "threads": 1}


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("weights") / "weights.safetensors"
    save_file(timm.create_model("test_efficientnet", in_chans=3).state_dict(), path)
    return {"backbone": "test_efficientnet", "weights": path, "size": 32, **QUICK}


class Trained(Exception):
    pass


def networks(data, folder, monkeypatch, **settings):
    """The starting state and each member's, without the export."""

    def stop(_job, trained, *_):
        every = (trained.trainer.start(0), *(member.network for member in trained.networks))
        raise Trained([each.state_dict() for each in every])

    monkeypatch.setattr(running, "publish", stop)
    with pytest.raises(Trained) as raised:
        train(data, folder, **settings)
    return raised.value.args[0]


def moved(before, after):
    return {name for name in before if not torch.equal(before[name], after[name])}


def test_averaged_members_start_apart_see_everything_and_keep_their_weights_when_tuned(
    training_set, other_set, tmp_path, run, monkeypatch
):
    starts, real = [], fit.Trainer._train

    def watch(self, network, *rest):
        starts.append(next(network.parameters()).detach().flatten().clone())
        real(self, network, *rest)

    monkeypatch.setattr(fit.Trainer, "_train", watch)
    monkeypatch.setattr(fit, "with_replay", lambda *_: pytest.fail("independent members have no hard images"))
    options = [
        "--method",
        "average",
        "--beta",
        "0.6,0.2,0.2",
        "--complements",
        2,
        "--epochs",
        4,
        "--threads",
        1,
    ]
    assert run("train", training_set, "-o", tmp_path / "m", *options).exit_code == 0
    assert np.abs(np.corrcoef(torch.stack(starts)) - np.eye(3)).max() < 0.3
    assert len(set(read_model(tmp_path / "m").manifest.training.subsets)) == 1
    result = json.loads(run("evaluate", tmp_path / "m", other_set, "--json").stdout)
    assert result["accuracy"] > 0.9
    assert result["early_exit_rate"] == 0
    tuned = tune(tmp_path / "m", other_set, tmp_path / "tuned", threads=1).cascade
    assert (tuned.weights, tuned.alpha) == (pytest.approx([0.6, 0.2, 0.2]), None)


def test_a_stacked_model_is_fitted_on_held_out_images_and_works_with_every_command(
    training_set, other_set, tmp_path, run, monkeypatch
):
    fitted, real = [], calibrate.fit_stack
    monkeypatch.setattr(calibrate, "fit_stack", lambda *given: fitted.append(len(given[1])) or real(*given))
    summary = train(training_set, tmp_path / "m", method="stacked", **QUICK | {"epochs": 4})
    assert fitted == [summary.images] == [360 - sum(summary.subsets[0])]
    assert (
        run(
            "tune", tmp_path / "m", other_set, "-o", tmp_path / "tuned", "--sensitivity", "across=0.9"
        ).exit_code
        == 0
    )
    assert run("quantize", tmp_path / "m", other_set, "-o", tmp_path / "int8", "--force").exit_code == 0
    assert "tune on other images" in run("tune", tmp_path / "m", training_set, "-o", tmp_path / "no").stderr
    for name in ("m", "tuned", "int8"):
        assert read_model(tmp_path / name).cascade.stack
        result = run("evaluate", tmp_path / name, other_set, "--json")
        assert json.loads(result.stdout)["accuracy"] > 0.9
    classifier = Classifier.load(tmp_path / "m", keep_unfamiliar=True)
    results = list(classifier.predict_many(find_images([other_set]), heatmap=True))
    assert {(result.members_run, result.heatmap.max()) for result in results} == {(2, 1.0)}


def test_independent_members_resume_to_the_same_model(small_set, tmp_path, monkeypatch):
    settings, real = QUICK | {"method": "stacked", "complements": 2}, Workspace.save

    def save_and_stop(self, member, state):
        real(self, member, state)
        if member == 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Workspace, "save", save_and_stop)
        train(small_set, tmp_path / "m", **settings)
    resumed = train(small_set, tmp_path / "m", resume=True, **settings)
    assert resumed == train(small_set, tmp_path / "unbroken", **settings)
    assert resumed == train(small_set, tmp_path / "m", resume=True, **settings)


def test_by_default_a_pretrained_stem_keeps_its_weights_and_learns_its_statistics(
    small_set, pretrained, tmp_path, monkeypatch
):
    start, _, complement = networks(small_set, tmp_path / "m", monkeypatch, **pretrained)
    changed = moved(start, complement)
    assert not changed & {"backbone.conv_stem.weight", "backbone.bn1.weight"}
    assert changed >= {"backbone.bn1.running_mean", "backbone.blocks.2.0.conv_exp.weight"}


@pytest.mark.parametrize("settings", [{}, {"method": "average", "weights": "random"}])
def test_all_members_share_a_frozen_trunk(small_set, pretrained, tmp_path, monkeypatch, settings):
    start, *members = networks(
        small_set, tmp_path / "m", monkeypatch, freeze="trunk", **pretrained | settings
    )
    for member in members:
        assert {name.split(".")[2] for name in moved(start, member) if ".blocks." in name} == {"4"}
        assert not any("stem" in name or "backbone.bn1" in name for name in moved(start, member))


def test_cached_features_train_the_same_tails_as_running_the_trunk(
    small_set, pretrained, tmp_path, monkeypatch
):
    settings = pretrained | {"freeze": "trunk", "augment": "none"}
    start, _, cached = networks(small_set, tmp_path / "cached", monkeypatch, **settings)
    monkeypatch.setattr(Plan, "caches_features", False)
    *_, run_each_time = networks(small_set, tmp_path / "not", monkeypatch, **settings)
    assert [(tmp_path / f"{name}.checkpoints/features").exists() for name in ("cached", "not")] == [
        True,
        False,
    ]
    name = "backbone.classifier.weight"
    assert (cached[name] - run_each_time[name]).abs().mean() < 0.05 * (
        cached[name] - start[name]
    ).abs().mean()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_tails_on_cached_features_export_and_predict(small_set, tmp_path, device):
    settings = QUICK | {"device": device, "epochs": 6}
    summary = train(small_set, tmp_path / "m", freeze="trunk", augment="none", **settings)
    assert read_model(tmp_path / "m").manifest.members[1].input == "features"
    assert summary.accuracy > 0.8
