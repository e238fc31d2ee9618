"""Learning Ensembles of Convolutional Neural Networks: its four figures, and Equation 13."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from reporting import print_table
from torch import nn

from cel_edge.arrays import Floats, Indices, Logits
from cel_edge.datasets import read_labelled
from cel_edge.fitting.calibration import uncalibrated
from cel_edge.model.cascade import softmax
from cel_edge.training.publish.stacking import fit_stack

MEMBERS = 30
EPOCHS = 20
BATCH = 100
LEARNING_RATE = 0.1  # plain gradient descent; the paper names neither
TRAINED = 50_000  # the other 10,000 training images are kept for the stacked layer
HELD, TEST = slice(0, 10_000), slice(10_000, None)  # of the images after those


def run(mnist: Path, work: Path) -> None:
    samples = sorted(read_labelled(mnist), key=lambda sample: sample.split == "test")
    images = torch.from_numpy(np.stack([sample.source for sample in samples])).float()[:, None]
    images = (images - images[:TRAINED].mean()) / images[:TRAINED].std()
    labels = np.array([int(sample.label) for sample in samples])
    members = [
        stored(work / f"ensembles.member-{seed}.npy", partial(train_member, seed, images, labels))
        for seed in range(MEMBERS)
    ]
    logits = np.stack(members, axis=1)  # epochs × members × images × classes
    labels = labels[TRAINED:]
    stacked = [
        stored(work / f"ensembles.stacked-{epoch + 1}.npy", partial(stack_members, each, labels))
        for epoch, each in enumerate(logits)
    ]
    draw(logits[:, :, TEST], stacked, labels[TEST]).savefig(work / "ensembles.png", dpi=100)
    equation_13(softmax(logits[-1, :, TEST]), labels[TEST])


def stored(path: Path, make: Callable[[], Logits]) -> Logits:
    if not path.exists():
        np.save(unfinished := path.with_name("partial.npy"), make())
        unfinished.replace(path)
    return np.load(path)


def train_member(seed: int, images: torch.Tensor, labels: Indices) -> Logits:
    """The network of section 2.2. Returns its logits after each epoch, for the images that it never sees."""
    torch.manual_seed(seed)
    h1, h2 = nn.Conv2d(1, 12, 5, 2, 2, bias=False), nn.Conv2d(12, 12, 5, 2, 2, bias=False)
    for convolution in (h1, h2):
        nn.init.kaiming_normal_(convolution.weight)
    frozen = nn.Sequential(h1, nn.ReLU(), h2, nn.ReLU(), nn.Flatten()).requires_grad_(False)
    features = torch.cat([frozen(part) for part in images.split(500)])
    targets = torch.from_numpy(labels)
    learned = nn.Sequential(nn.Linear(7 * 7 * 12, 30), nn.ReLU(), nn.Linear(30, 10))
    optimizer = torch.optim.SGD(learned.parameters(), LEARNING_RATE)
    logits = []
    for _ in range(EPOCHS):
        for rows in torch.randperm(TRAINED).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(learned(features[rows]), targets[rows]).backward()
            optimizer.step()
        logits.append(learned(features[TRAINED:]).detach().numpy())
    return np.stack(logits)


def stack_members(logits: Logits, labels: Indices) -> Logits:
    """The test logits of the layer of `--method stacked`, over members without temperatures."""
    outputs = softmax(logits)
    stack = fit_stack(outputs[:, HELD], labels[HELD], np.arange(HELD.stop)).stack
    return stack.logits(outputs[:, TEST])


def error(scores: Logits, labels: Indices) -> Floats:
    return 100 * (scores.argmax(axis=-1) != labels).mean(axis=-1)


def groups(outputs: Logits, size: int) -> Logits:
    """As many groups of `size` members as there are without using a member twice."""
    return outputs[: len(outputs) // size * size].reshape(-1, size, *outputs.shape[1:])


def averaged_error(logits: Logits, size: int, labels: Indices) -> float:
    """The mean error of averages of `size` members, through the runtime's own sum."""
    cascade = uncalibrated([1 / size] * size, logits.shape[-1])
    return float(
        np.mean([error(cascade.replay(group).probabilities, labels) for group in groups(logits, size)])
    )


def draw(logits: Logits, stacked: list[Logits], labels: Indices) -> Figure:
    epochs = np.arange(1, EPOCHS + 1)
    sizes = np.arange(1, MEMBERS + 1)
    single = error(logits, labels)
    layer = error(np.stack(stacked), labels)
    average = [averaged_error(each, MEMBERS, labels) for each in logits]
    budgets = [size for size in sizes if MEMBERS % size == 0 and MEMBERS // size <= EPOCHS]
    shared = [averaged_error(logits[MEMBERS // size - 1], size, labels) for size in budgets]
    alone = [single[MEMBERS // size - 1].mean() for size in budgets]

    figure = Figure(figsize=(10, 6.4), layout="constrained")
    first, second, third, fourth = figure.subplots(2, 2).ravel()
    first.plot(epochs, single, color="0.75", linewidth=0.5)
    first.plot(epochs, single.mean(axis=1), "C3", label=f"The mean of the {MEMBERS} errors")
    first.set(title="1. Single networks", xlabel="Epochs", xticks=epochs[1::2])
    for epoch in (1, 2, 5, 10, EPOCHS):
        errors = [averaged_error(logits[epoch - 1], size, labels) for size in sizes]
        second.plot(sizes, errors, label=f"e = {epoch}")
    second.set(title="2. Averages of Q networks", xlabel="Q")
    names = [f"{size} × {MEMBERS // size}" for size in budgets]
    third.plot(names, shared, "o-", label="Q networks")
    third.plot(names, alone, "C3o-", label="One network of e epochs")
    third.set(title=f"3. {MEMBERS} epochs in all", xlabel="Q × e")
    fourth.plot(epochs, layer, label="Stacked")
    fourth.plot(epochs, average, "C2", label="Averaged")
    fourth.plot(epochs, single.mean(axis=1), "C3", label="One network")
    fourth.set(title=f"4. A softmax layer over {MEMBERS} networks", xlabel="Epochs", xticks=epochs[1::2])
    for axes in figure.axes:
        axes.set_ylabel("Test error, %")
        axes.legend(fontsize=8)

    shown = [0, 1, 4, 9, EPOCHS - 1]
    lines = {"One network": single.mean(axis=1), f"{MEMBERS} averaged": average, f"{MEMBERS} stacked": layer}
    print_table(
        ["Epochs", *(str(at + 1) for at in shown)],
        ([name, *(f"{errors[at]:.2f}" for at in shown)] for name, errors in lines.items()),
    )
    print_table(["Q × e", *names], [["Averaged", *(f"{each:.2f}" for each in shared)]])
    return figure


def equation_13(outputs: Floats, labels: Indices) -> None:
    """Half of the members give the variance, and the others the gain: on the same ones it is an identity."""
    estimating, measured = np.split(outputs, 2)
    variance = estimating.var(axis=0, ddof=1).sum(axis=-1).mean()

    def squared_error(size: int) -> float:
        return np.square(groups(measured, size).mean(axis=1) - np.eye(10)[labels]).sum(axis=-1).mean()

    def single_error(size: int) -> float:
        return np.square(groups(measured, size) - np.eye(10)[labels]).sum(axis=-1).mean()

    sizes = (2, 3, 5, 7, len(measured))
    print_table(
        ["Q", *map(str, sizes)],
        [
            ["(Q − 1) / Q × variance", *(f"{(size - 1) / size * variance:.4f}" for size in sizes)],
            ["Fall in squared error", *(f"{single_error(size) - squared_error(size):.4f}" for size in sizes)],
        ],
    )
