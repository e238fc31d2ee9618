"""The tables and the curve for what recipes.py has trained. It times the models, so use an idle machine."""

import time
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any

import click
import cv2
import numpy as np
from matplotlib.figure import Figure
from recipes import SETS, held_out_test, labelled_set
from reporting import print_table

from cel_edge import Classifier
from cel_edge.model import read_model
from cel_edge.tuning.operating_point import answers

SINGLES = ("longer", "middle", "second")


def accuracies(work: Path, name: str) -> dict[str, dict[int, float]]:
    """Percent right on the test split, by row of the table and then by run."""
    rows: dict[str, dict[int, float]] = {}
    for path in sorted(work.glob(f"{name}.*.default.npz")):
        run, cascade = int(path.name.split(".")[1]), read_model(path.with_suffix("")).cascade
        logits, labels = (np.load(path)[key] for key in ("logits", "labels"))
        said = {"default": answers(cascade, logits), "primary": logits[0].argmax(axis=1)}
        for variant in SINGLES:
            if (other := work / f"{name}.{run}.{variant}.npz").exists():
                single = np.load(other)["logits"][0]
                said[variant] = single.argmax(axis=1)
                if variant == "second":
                    temperature = read_model(other.with_suffix("")).manifest.members[0].temperature
                    paired = replace(cascade, temperatures=(cascade.temperatures[0], temperature))
                    said["independent"] = answers(paired, np.stack([logits[0], single]))
        for row, answer in said.items():
            rows.setdefault(row, {})[run] = 100 * float((answer == labels).mean())
    return rows


def milliseconds(folder: Path, labelled: Path, **options: Any) -> float:
    """Per test image on one core, from the file to the prediction: the best of five passes."""
    sources = [sample.source for sample in held_out_test(labelled)][:2000]
    classifier, passes = Classifier.load(folder, device="cpu", threads=1, **options), []
    for _ in range(5):
        start = time.perf_counter()
        list(classifier.predict_many(sources))
        passes.append(time.perf_counter() - start)
    return 1000 * min(passes) / len(sources)


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.option("--work", default="build/recipes", type=Path)
@click.option("--curve", default="docs/curve.png", type=Path)
def main(data: Path, work: Path, curve: Path) -> None:
    cv2.setNumThreads(0)
    figure = Figure(figsize=(12, 3.2), layout="constrained")
    table = []
    for name, axes in zip(SETS, figure.subplots(1, len(SETS)), strict=True):
        rows = accuracies(work, name)
        if not rows:
            continue
        first, points = min(rows["default"]), {}
        labelled = labelled_set(data, name, first, work)
        for row in (r for r in ("default", "primary", *SINGLES, "independent") if r in rows):
            folder = work / f"{name}.{first}.{row if row in SINGLES else 'default'}"
            size = read_model(folder).manifest.members[0].input.size
            title = {
                "default": "**The default cascade**",
                "primary": f"Its primary, {size} px",
                "longer": "The primary, trained as long as both",
                "independent": "An independent second member",
            }.get(row, f"One network, {size} px")
            lead = mean(rows["default"][run] - value for run, value in rows[row].items())
            cost = (
                None
                if row == "independent"
                else milliseconds(folder, labelled, alpha=0.0 if row == "primary" else None)
            )
            cells = [name * (row == "default"), title, len(rows[row]), f"{mean(rows[row].values()):.2f}"]
            table.append([*cells, f"{lead:+.2f}" * (row != "default"), f"{cost:.2f}" if cost else ""])
            if cost:
                points[row] = cost, -lead
                axes.annotate(
                    f" {size} px" * (row != "default") + ", longer" * (row == "longer"),
                    points[row],
                    fontsize=8,
                )
        axes.plot(*points.pop("default"), "*", color="tab:red", markersize=13, label="The cascade")
        axes.plot(
            *zip(*sorted(points.values()), strict=True), "o-", color="tab:gray", label="Single networks"
        )
        axes.set(title=name, xlabel="ms per image, one core", xlim=(0, 1.35 * axes.get_xlim()[1]))
    print_table(["Set", "Model", "Runs", "Accuracy", "The cascade leads by", "ms"], table, texts=2)
    figure.axes[0].set_ylabel("Accuracy less the cascade's, points")
    figure.axes[-1].legend(loc="center left", fontsize=8)
    figure.savefig(curve, dpi=100)


if __name__ == "__main__":
    main()
