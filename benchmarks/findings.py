"""Train a model of findings on some patients of ChestX-ray14, and measure it on the others.

    python benchmarks/findings.py DATA WORK

DATA holds the publisher's sheet as labels.csv, its images, and boxes.csv. That has the columns image,
finding, left, top, right and bottom, with the publisher's boxes as shares of the image's side. A run
that was interrupted goes on where it stopped.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from reporting import print_table

from cel_edge import Classifier
from cel_edge.cli.terminal import TerminalProgress
from cel_edge.datasets import Sample, read_labelled, split_off, survey, targets
from cel_edge.evaluation import Evaluation, evaluate
from cel_edge.evaluation.tables.cells import decimal, percent
from cel_edge.evaluation.tables.findings import ok_by_finding
from cel_edge.training import train

BOXED = (
    "Atelectasis",
    "Cardiomegaly",
    "Effusion",
    "Infiltration",
    "Mass",
    "Nodule",
    "Pneumonia",
    "Pneumothorax",
)
TEST_SHARE = 0.3
GRID = 200  # places along a side at which a peak can lie

Boxes = dict[tuple[str, str], np.ndarray]  # by finding and file name: the places that its boxes cover


def split_by_patient(data: Path, sheet: Path, seed: int) -> tuple[list[Sample], list[Sample]]:
    """Write a sheet with a split column, and return its training and test samples."""
    found = survey(read_labelled(data / "labels.csv"))
    tested = split_off(targets(found.samples, BOXED, True), found.clusters, TEST_SHARE, seed, names=BOXED)
    rows = list(zip(found.samples, tested, strict=True))
    with sheet.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(("path", "labels", "patient", "split"))
        for sample, test in rows:
            writer.writerow(
                (Path(sample.source).resolve(), sample.label, sample.group, "test" if test else "train")
            )
    return [sample for sample, test in rows if not test], [sample for sample, test in rows if test]


def read_boxes(path: Path) -> Boxes:
    centres = (np.arange(GRID) + 0.5) / GRID
    boxes: Boxes = defaultdict(lambda: np.zeros((GRID, GRID), bool))
    with path.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            finding = "Infiltration" if row["finding"] == "Infiltrate" else row["finding"]
            across = (float(row["left"]) <= centres) & (centres <= float(row["right"]))
            down = (float(row["top"]) <= centres) & (centres <= float(row["bottom"]))
            boxes[finding, row["image"]] |= np.outer(down, across)
    return dict(boxes)


def print_figures(result: Evaluation) -> None:
    boxed = [each for each in result.findings if each.name in BOXED and each.auc]
    print(f"{result.images} test images of {result.patients} patients.\n")
    rows = [(each.name, each.positive_images, decimal(each.auc)) for each in boxed]
    rows.append((f"Mean of these {len(boxed)}", "", f"{np.mean([each.auc.value for each in boxed]):.3f}"))
    print_table(("Finding", "Present", "AUC"), rows)
    table = ok_by_finding(result.findings)
    print_table(table.header, table.rows)
    shares = [
        ("Answers that are ok", result.ok_rate),
        ("Right when ok", result.ok_accuracy),
        ("The same, with present and absent weighted equally", result.ok_balanced_accuracy),
        ("Images whose every finding is ok", result.all_ok_rate),
        ("Early exits", result.early_exit_rate),
    ]
    print_table(("Figure", "Value"), [(name, percent(estimate)) for name, estimate in shares])


def print_peaks(model: Path, boxes: Boxes, training: list[Sample], test: list[Sample]) -> None:
    """The usual place of a finding is the one that most boxes of the training patients cover."""
    classifier = Classifier.load(model, keep_unfamiliar=True)
    trained_on = {Path(sample.source).name for sample in training}
    usual = {}
    for finding in set(BOXED) & set(classifier.classes):
        covered = [box for (name, image), box in boxes.items() if name == finding and image in trained_on]
        if covered:
            usual[finding] = np.sum(covered, axis=0).argmax()

    with_boxes = {image for _, image in boxes}
    paths = [sample.source for sample in test if Path(sample.source).name in with_boxes]
    hits = defaultdict(list)
    for prediction in classifier.predict_many(paths, heatmap=True):
        for finding, place in usual.items():
            box = boxes.get((finding, Path(prediction.path).name))
            if box is not None:
                heatmap = prediction.findings[finding].heatmap
                peak = cv2.resize(heatmap, (GRID, GRID)).argmax()
                hits[finding].append((heatmap.any() and box.flat[peak], box.flat[place], box.mean()))
    rows = sorted(hits.items())
    rows.append(("All", [hit for _, own in rows for hit in own]))
    print_table(
        ("Finding", "Images with a box", "The heatmap's peak", "The usual place", "A random place"),
        [(name, len(own), *(f"{share:.0%}" for share in np.mean(own, axis=0))) for name, own in rows],
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="a folder for the split and the model")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--epochs", type=int, help="in place of the default")
    parser.add_argument("--model", type=Path, help="measure this model of the same split, and train none")
    options = parser.parse_args()

    options.work.mkdir(parents=True, exist_ok=True)
    sheet = options.work / "split.csv"
    model = options.model or options.work / "model"
    training, test = split_by_patient(options.data, sheet, options.seed)
    shared = {"threads": options.threads, "progress": TerminalProgress()}
    if options.model is None:
        train(sheet, model, resume=True, seed=options.seed, epochs=options.epochs, **shared)
    print_figures(evaluate(model, sheet, **shared))
    print_peaks(model, read_boxes(options.data / "boxes.csv"), training, test)


if __name__ == "__main__":
    main()
