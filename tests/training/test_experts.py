"""Experts: frozen backbones under fitted heads, and the list of doubtful labels that they give."""

import csv
import shutil

import numpy as np
import pytest
import torch
from samples import write_set

from cel_edge import Classifier, find_images
from cel_edge.errors import SettingError
from cel_edge.model import read_model
from cel_edge.model.manifest import PixelInput
from cel_edge.training import train
from cel_edge.training.experts import features, fit
from cel_edge.training.export.expert_graphs import ExpertGraph, ExpertHeatmap
from cel_edge.training.networks.expert import Expert, Head, build_encoder
from cel_edge.training.publish import finish
from cel_edge.training.publish.doubts import Doubt, write_doubts

QUICK = {"epochs": 4, "complements": 0, "device": "cpu", "threads": 1}
EXPERTS = ["test_convnext", "test_vit"]
MISFILED = {"across/patient-0ring000_0.png", "down/patient-0across007_1.png", "ring/patient-0down011_0.png"}


@pytest.fixture(scope="module")
def with_experts(tmp_path_factory, tiny_experts):
    """A grey set with three misfiled images, the summary of a model trained on it, and that model."""
    folder = tmp_path_factory.mktemp("experts")
    data = write_set(folder / "set", 60, size=16, noise=4)
    for name in MISFILED:
        next(data.glob(f"*/{name.partition('/')[2]}")).rename(data / name)
    return data, train(data, folder / "model", expert=EXPERTS, **QUICK), folder / "model"


def test_experts_join_an_exact_cascade_and_are_drawn_in_its_heatmaps(with_experts, tmp_path):
    _, summary, folder = with_experts
    model = read_model(folder)
    assert [member.file for member in model.manifest.members] == [
        "primary.onnx",
        "expert-1.onnx",
        "expert-2.onnx",
    ]
    assert model.cascade.exact
    assert summary.subset_table()[0] == ["Training images", "X_0", "Expert 1", "Expert 2"]
    assert summary.timing.hard > summary.timing.easy
    assert summary.size == sum(p.stat().st_size for p in folder.iterdir() if p.suffix not in (".md", ".json"))

    paths = list(find_images([write_set(tmp_path / "new", 10, seed=3, size=16, noise=4)]))
    results = list(Classifier.load(folder, full=True, keep_unfamiliar=True).predict_many(paths, heatmap=True))
    assert np.mean([result.label in result.path for result in results]) > 0.85
    assert {(result.members_run, result.heatmap.max()) for result in results} == {(3, 1.0)}


def test_misfiled_images_lead_a_list_that_stays_out_of_the_model(with_experts):
    _, summary, folder = with_experts
    assert summary.doubtful_labels == folder.with_name("model.doubtful-labels.csv")
    with summary.doubtful_labels.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 180
    assert {row["path"] for row in rows[:18]} >= MISFILED
    assert [float(row["probability"]) for row in rows] == sorted(float(row["probability"]) for row in rows)
    assert not any(b"patient-0" in path.read_bytes() for path in folder.iterdir())


def test_a_list_is_replaced_only_when_asked_and_holds_no_formula(tmp_path):
    doubts = [Doubt("=cmd.png", None, "+a", "b", 0.25)]
    first = write_doubts(doubts, tmp_path / "m", overwrite=False)
    assert first.read_text("utf-8") == "path,label,suggested,probability\n'=cmd.png,'+a,b,0.2500\n"
    first.write_text("notes", "utf-8")
    assert write_doubts(doubts, tmp_path / "m", overwrite=False).name == "m.doubtful-labels-2.csv"
    assert first.read_text("utf-8") == "notes"
    assert write_doubts(doubts, tmp_path / "m", overwrite=True) == first


def test_a_model_with_experts_is_continued_offline_from_its_own_files(with_experts, tmp_path, monkeypatch):
    import timm

    _, _, folder = with_experts
    real = timm.create_model

    def offline(name, pretrained=False, **arguments):
        assert not pretrained
        return real(name, **arguments)

    monkeypatch.setattr(timm, "create_model", offline)
    data = write_set(tmp_path / "new", 8, seed=4, size=16, noise=4)
    train(data, tmp_path / "m", start_from=folder, epochs=1, device="cpu", threads=1)
    old, new = (read_model(each) for each in (folder, tmp_path / "m"))
    assert [member.file for member in new.manifest.members] == [
        member.file for member in old.manifest.members
    ]

    from cel_edge.training.retraining.stored import StoredMember

    tensors = [StoredMember(model, 1)._tensors for model in (old, new)]
    changed = {name for name in tensors[0] if not torch.equal(tensors[0][name], tensors[1][name])}
    assert changed == {f"network.head.{name}" for name in ("centre", "scale", "weight", "bias")}


@pytest.mark.parametrize("name", [*EXPERTS, "test_resnet"])
def test_a_heatmap_divides_the_logit_among_positions(tiny_experts, name):
    encoder = build_encoder(name, PixelInput(size=64, channels=3))
    torch.manual_seed(0)
    width = encoder.width
    expert = Expert(
        encoder, Head(torch.randn(width), torch.rand(width) + 1, torch.randn(3, width), torch.randn(3))
    )
    logits, maps = ExpertGraph(expert)(torch.randint(256, (1, 64, 64, 3), dtype=torch.uint8))
    totals = [ExpertHeatmap(expert)(maps, target[None]).sum() for target in torch.eye(3)]
    np.testing.assert_allclose(totals, logits[0] - expert.head.bias, rtol=1e-3, atol=1e-3)


def test_a_heatmap_is_strongest_where_the_evidence_is(tiny_experts):
    encoder = build_encoder("test_resnet", PixelInput(size=128, channels=1))
    blank = torch.full((1, 128, 128, 1), 100, dtype=torch.uint8)
    marked = blank.clone()
    marked[0, 16:32, 96:112] = 255
    before, after = (encoder(each.permute(0, 3, 1, 2) / 255)[0] for each in (blank, marked))
    expert = Expert(encoder, Head(before, torch.ones_like(before), (after - before)[None], torch.zeros(1)))
    heatmap = ExpertHeatmap(expert)(ExpertGraph(expert)(marked)[1], torch.ones(1, 1))[0]
    row, column = np.unravel_index(int(heatmap.argmax()), heatmap.shape)
    assert (row + 0.5) / len(heatmap) == pytest.approx(24 / 128, abs=0.15)
    assert (column + 0.5) / len(heatmap) == pytest.approx(104 / 128, abs=0.15)


def test_features_made_in_bfloat16_are_near_those_that_the_file_will_give(tiny_experts, monkeypatch):
    encoder = build_encoder("test_convnext", PixelInput(size=64, channels=1))
    pixels = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 1), np.uint8)
    made = []
    for native in (False, True):
        monkeypatch.setattr(features, "computes_in_bfloat16", lambda _, native=native: native)
        made.append(features.extract(encoder, pixels, torch.device("cpu")))
    assert made[1].dtype == np.float32
    assert 0 < np.abs(made[1] - made[0]).max() < 0.05 * np.abs(made[0]).max()


def test_a_resumed_run_extracts_only_the_features_that_it_lacks(
    small_set, tmp_path, tiny_experts, monkeypatch
):
    class Stop(Exception):
        pass

    def stop(job, trained):
        raise Stop(trained.experts[0].out_of_fold)

    sizes = []
    real = features.extract

    def extract(encoder, pixels, device):
        sizes.append(len(pixels))
        if len(sizes) == 2:
            raise KeyboardInterrupt
        return real(encoder, pixels, device)

    monkeypatch.setattr(features, "extract", extract)
    monkeypatch.setattr(finish, "_export", stop)
    settings = QUICK | {"epochs": 1, "expert": "test_resnet"}
    with pytest.raises(KeyboardInterrupt):
        train(small_set, tmp_path / "m", **settings)
    with pytest.raises(Stop) as resumed:
        train(small_set, tmp_path / "m", resume=True, **settings)
    assert sizes == [36, 36, 36]
    shutil.rmtree(tmp_path / "m.checkpoints")
    with pytest.raises(Stop) as unbroken:
        train(small_set, tmp_path / "m", **settings)
    np.testing.assert_array_equal(resumed.value.args[0], unbroken.value.args[0])


def test_weights_that_cannot_be_fetched_stop_the_run_before_any_training(small_set, tmp_path, monkeypatch):
    import timm

    def offline(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(SettingError, match=r"no network.*`expert=` none"):
        train(small_set, tmp_path / "m", expert="test_vit", **QUICK)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("most", "changed"), [(1500, False), (40, True)])
def test_the_experts_of_a_large_set_learn_from_changed_copies(
    tiny_experts, small_set, tmp_path, monkeypatch, most, changed
):
    seen = {False: [], True: []}
    real = fit._pixels

    def watched(trainer, plan, asked, rows):
        seen[False].append(real(trainer, plan, False, rows))
        seen[True].append(real(trainer, plan, asked, rows))
        np.testing.assert_array_equal(real(trainer, plan, asked, rows), seen[True][-1])
        return seen[True][-1]

    monkeypatch.setattr(fit, "_pixels", watched)
    monkeypatch.setattr(fit, "_MOST_ON_CPU", most)
    train(small_set, tmp_path / "m", expert=EXPERTS[0], augment="standard", **QUICK | {"epochs": 1})
    assert np.array_equal(np.concatenate(seen[False]), np.concatenate(seen[True])) != changed
