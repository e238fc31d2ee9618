"""Complementary Ensemble Learning on MNIST and Fashion-MNIST: section 5.1, and Figures 1 and 2."""

import struct
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from reporting import evaluated, print_table

from cel_edge import Classifier
from cel_edge.cli.terminal import TerminalProgress
from cel_edge.datasets import Sample, read_labelled
from cel_edge.inference.heatmaps import overlay
from cel_edge.training import train

PUBLISHED = {"mnist": (99.21, 99.41), "fashion-mnist": (92.81, 93.45)}
# The paper names no schedule. This is that of the Keras example which it follows.
RECIPES = {"paper": {"recipe": "paper", "epochs": 12, "augment": "none"}, "default": {}}
SPLIT = {"train": slice(0, 40_000), "val": slice(40_000, 50_000), "test": slice(50_000, 60_000)}
CONFIDENT = 0.9
HEATMAPS = 500


def run(official: Path, work: Path, threads: int | None) -> None:
    name = official.name
    rows = []
    samples = [sample for sample in read_labelled(official) if sample.split == "train"]
    split = write_split(samples, work / name)
    rows.append(["The paper", "Its own", *PUBLISHED[name], "", ""])
    for recipe, settings in RECIPES.items():
        model = work / f"{name}.{recipe}"
        if not model.exists():
            train(split, model, resume=True, threads=threads, progress=TerminalProgress(), **settings)
        for test, labelled in (("The last 10,000", split), ("Official", official)):
            stored = work / f"{model.name}.{'split' if labelled == split else 'official'}.json"
            primary, *_, cascade = evaluated(model, labelled, stored, threads=threads).comparison
            shares = (each.accuracy for each in (primary, cascade))
            cells = [f"{100 * s.value:.2f} ({100 * s.low:.2f} to {100 * s.high:.2f})" for s in shares]
            paired = f"{cascade.mended}, {cascade.made}", f"{cascade.p_value:.2g}"
            rows.append([f"`--recipe {recipe}`", test, *cells, *paired])
    print_table([name, "Test images", "Primary", "Ensemble", "Mended, made", "p"], rows, texts=2)
    if name == "mnist":
        alone = Classifier.load(work / "mnist.paper", alpha=0, keep_unfamiliar=True, threads=threads)
        figure_1(alone, samples[SPLIT["val"]]).savefig(work / "margins.png", dpi=100)
        figure_2(alone, samples[SPLIT["train"]]).savefig(work / "attention.png", dpi=100)


def write_split(samples: list[Sample], folder: Path) -> Path:
    """The paper's three parts of the 60,000 training images, as IDX files."""
    folder.mkdir(exist_ok=True)
    classes = sorted({sample.label for sample in samples})
    (folder / "classes.txt").write_text("\n".join(classes), "utf-8")
    for split, part in SPLIT.items():
        images = np.stack([sample.source for sample in samples[part]])
        labels = np.array([classes.index(sample.label) for sample in samples[part]], np.uint8)
        for kind, array in (("images", images), ("labels", labels)):
            header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
            (folder / f"{split}-{kind}-idx{array.ndim}-ubyte").write_bytes(header + array.tobytes())
    return folder


def figure_1(primary: Classifier, samples: list[Sample]) -> Figure:
    results = list(primary.predict_many(sample.source for sample in samples))
    margins = np.array([result.primary_margin for result in results])
    wrong = np.array([result.label != sample.label for result, sample in zip(results, samples, strict=True)])
    low = margins < CONFIDENT
    print_table(
        ["Figure 1", "Margin of 0.9 or more", "Less", "Errors", "Of which under 0.9"],
        [
            ["The paper", "9,489", 511, "", "81%"],
            ["Our primary", f"{(~low).sum():,}", low.sum(), wrong.sum(), f"{low[wrong].mean():.0%}"],
        ],
    )
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    bins = np.linspace(0, 1, 11)
    images, errors = figure.subplots(1, 2)
    images.hist(margins, bins, log=True, rwidth=0.9)
    images.set(title="1a. Validation images", xlabel="The primary's margin", ylabel="Images")
    errors.hist(margins[wrong], bins, weights=np.full(wrong.sum(), 100 / wrong.sum()), rwidth=0.9, color="C3")
    errors.set(
        title="1b. The primary's errors", xlabel="The primary's margin", ylabel="Percent of the errors"
    )
    return figure


def figure_2(primary: Classifier, samples: list[Sample]) -> Figure:
    """For each class, its surest and its least sure training image under the class's mean heatmap."""
    figure = Figure(figsize=(7, 11), layout="constrained")
    rng = np.random.default_rng(0)
    halves = figure.subfigures(1, 2)
    grids = [half.subplots(len(primary.classes), 3) for half in halves]
    for half, title in zip(halves, ("2a. High margin", "2b. Low margin"), strict=True):
        half.suptitle(title)
    covered = []
    for row, label in enumerate(primary.classes):
        own = np.stack([sample.source for sample in samples if sample.label == label])
        margins = np.array([result.primary_margin for result in primary.predict_many(list(own))])
        drawn = primary.predict_many(list(rng.permutation(own)[:HEATMAPS]), heatmap=True)
        mean = np.mean([result.heatmap for result in drawn if result.label == label], axis=0)
        mean /= mean.max()
        under_ink = (own * mean).sum(axis=(1, 2)) / own.sum(axis=(1, 2))
        order = np.argsort(margins)
        covered.append([under_ink[order[-20:]].mean(), under_ink[order[:20]].mean()])
        for grid, image in zip(grids, own[order[[-1, 0]]], strict=True):
            pictures = (image, "gray"), (mean, "turbo"), (overlay(image, mean), None)
            for axes, (picture, colours) in zip(grid[row], pictures, strict=True):
                axes.imshow(picture, cmap=colours)
                axes.axis("off")
    high, low = np.transpose(covered)
    print(
        f"Figure 2: a class's mean heatmap is {high.mean():.2f} under the ink of its 20 surest images, and "
        f"{low.mean():.2f} under its 20 least sure. The first is higher in {(high > low).sum()} classes.\n"
    )
    return figure
