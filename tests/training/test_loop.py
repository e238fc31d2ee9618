"""The training loop's own choices, against answers that are worked out here."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from samples import picture
from torch.nn import functional

from cel_edge.errors import TrainingError
from cel_edge.inference.borders import trim_borders
from cel_edge.inference.preprocess import preprocess
from cel_edge.model.manifest import PixelInput
from cel_edge.progress import LOGGED
from cel_edge.training import Settings
from cel_edge.training.loop import fit
from cel_edge.training.loop.optimizer import Descent
from cel_edge.training.loop.ranks import Ranks
from cel_edge.training.loop.workspace import Workspace
from cel_edge.training.networks.backbones import build_network
from cel_edge.training.plan import NetworkPlan
from cel_edge.training.preparation import prepare_job
from cel_edge.training.targets import Targets

CPU = torch.device("cpu")


def trained_on(data, folder, **settings):
    torch.manual_seed(0)
    job = prepare_job([data], Settings(**settings), CPU, Ranks(), LOGGED)
    return job, job.train(Workspace(folder / "m", resume=False, overwrite=True))


def test_a_complement_starts_from_its_parent_and_gets_the_images_of_low_margin(
    small_set, tmp_path, monkeypatch
):
    starts = []
    real = fit.Trainer._train

    def watch(self, network, *rest):
        starts.append(next(network.parameters()).detach().clone())
        real(self, network, *rest)

    monkeypatch.setattr(fit.Trainer, "_train", watch)
    job, trained = trained_on(small_set, tmp_path, recipe="paper", epochs=3, thresholds=[0.8])
    primary = trained.networks[0].network.eval()
    assert torch.equal(starts[1], next(primary.parameters()))

    files = [job.data.survey.samples[row].source for row in job.data.train]
    images = torch.tensor(np.stack([cv2.imread(file, cv2.IMREAD_GRAYSCALE) for file in files]))[:, None] / 255
    first, second = primary(images).softmax(dim=1).topk(2).values.T
    expected = np.flatnonzero(first - second <= 0.8)
    assert 0 < len(expected) < len(files)
    assert trained.subsets[1].tolist() == expected.tolist()
    np.testing.assert_allclose(
        trained.trainer.margins(trained.networks[0], trained.trainer.train),
        (first - second).detach(),
        atol=1e-4,
    )


@pytest.mark.parametrize(
    ("recipe", "losses", "kept"), [("paper", [3, 1, 2, 4, 5, 6], 2), ("default", [1, 2], 5)]
)
def test_the_best_of_the_judged_epochs_is_kept(small_set, tmp_path, monkeypatch, recipe, losses, kept):
    biases = []
    save = Workspace.save

    def watch(self, member, state):
        biases.append(state["network"]["backbone.head.6.bias"].clone())
        save(self, member, state)

    remaining = iter(losses)
    monkeypatch.setattr(Workspace, "save", watch)
    monkeypatch.setattr(Targets, "loss", lambda *_: next(remaining))
    _, trained = trained_on(small_set, tmp_path, recipe=recipe, epochs=6, complements=0)
    bias = trained.networks[0].network.backbone.head[6].bias
    assert [torch.equal(bias, each) for each in biases] == [epoch == kept for epoch in range(1, 7)]


def test_a_run_that_diverges_says_so(small_set, tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "augment", lambda images, _: images * torch.nan)
    with pytest.raises(TrainingError, match="Primary: training diverged"):
        trained_on(small_set, tmp_path, epochs=1)


def test_the_loss_weighs_classes_equally_and_leaves_out_unknown_answers(small_set, tmp_path):
    _, trained = trained_on(small_set, tmp_path, epochs=1, complements=0, augment="none")
    plan = trained.networks[0].plan
    values = np.array([[0, 1], [0, -1], [0, 0], [1, -1]])
    trainer = replace(trained.trainer, targets=Targets(values, 2))
    logits = torch.randn(4, 4)
    rows = np.arange(4)
    loss = trainer._loss(None, plan, trainer._class_weights(plan, rows), lambda _: logits, rows)
    first = functional.cross_entropy(logits[:, :2], torch.tensor(values[:, 0]), torch.tensor([1.0, 3.0]))
    second = functional.cross_entropy(logits[[0, 2], 2:], torch.tensor([1, 0]))
    assert loss.item() == pytest.approx((first + second).item() / 2)


@pytest.mark.parametrize(("recipe", "trimmed"), [("default", True), ("paper", False)])
def test_large_images_are_cached_without_their_bars_unless_the_recipe_is_the_papers(
    tmp_path, recipe, trimmed
):
    rng = np.random.default_rng(0)
    for label in ("across", "ring"):
        (tmp_path / "set" / label).mkdir(parents=True)
        for number in range(4):
            framed = np.pad(picture(label, rng, 48, 8), 6)
            cv2.imwrite(str(tmp_path / "set" / label / f"{number}.png"), framed)
    job, trained = trained_on(tmp_path / "set", tmp_path, backbone="small-cnn", recipe=recipe, epochs=1)
    assert job.plan.trim_borders == trimmed
    spec = job.plan.primary.input
    whole = cv2.imread(job.data.survey.samples[job.rows[0]].source, cv2.IMREAD_GRAYSCALE)
    assert trim_borders(whole).shape == (48, 48)
    expected = preprocess(trim_borders(whole) if trimmed else whole, spec)
    np.testing.assert_array_equal(trained.trainer.feed.cache.read(spec, np.array([0]))[0], expected)


def descent_on(network, rate, early_rate=1.0):
    spec = PixelInput(size=32, channels=1)
    plan = NetworkPlan(
        backbone="",
        start="random",
        input=spec,
        epochs=1,
        learning_rate=1e-2,
        batch=4,
        augment="none",
        classifier_rate=rate,
        early_rate=early_rate,
    )
    return Descent(network, plan, 10, CPU, Ranks())


def loss_on(images, labels):
    return lambda network, rows: functional.cross_entropy(network(images[rows]), labels[rows])


@pytest.mark.parametrize("early_rate", [1.0, 0.25])
def test_a_new_classifier_learns_faster_than_pretrained_layers(early_rate):
    """Adam's first step moves every weight by its learning rate."""
    torch.manual_seed(0)
    network = build_network("test_resnet", "random", 2, PixelInput(size=32, channels=1))
    watched = network.backbone.fc.bias, next(network.parameters())
    before = [each.clone() for each in watched]
    descent_on(network, 3, early_rate).step(
        1, np.arange(4), loss_on(torch.rand(4, 1, 32, 32), torch.tensor([0, 0, 0, 1]))
    )
    moves = [(after - start).abs().max().item() for after, start in zip(watched, before, strict=True)]
    assert moves == pytest.approx([3e-2, 1e-2 * early_rate], rel=0.02)


def test_a_batch_in_uneven_parts_has_the_gradient_of_the_whole():
    loss = loss_on(torch.rand(7, 1, 32, 32), torch.arange(7) % 2)
    gradients = []
    for parts in (1, 2):
        torch.manual_seed(0)
        network = build_network("test_resnet", "random", 2, PixelInput(size=32, channels=1))
        descent = descent_on(network, 1)
        descent.parts = parts
        descent.step(1, np.arange(7), loss)
        gradients.append(network.backbone.fc.weight.grad)
    torch.testing.assert_close(*gradients)
