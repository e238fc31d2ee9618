"""Measure `train --from` and the list of doubtful labels.

DATA holds the folders chest_xray, chest_findings and blood_cells. The parts are:

own: continue chest-xray for one epoch on 100 of its own training images, and score the official test split.
site: train on 200 adult chests, from chest-xray and from the usual start, and score other patients.
labels: swap 5% of the blood cells' training labels, and look for them in the first tenth of the list.
"""

import csv
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from reporting import print_table

from cel_edge.cli.terminal import TerminalProgress
from cel_edge.datasets import DataSettings, Sample, read_labelled
from cel_edge.evaluation import evaluate
from cel_edge.system.memory import keep_freed_memory
from cel_edge.training import Summary, train

STARTS: dict[str, dict[str, Any]] = {
    "from": {"start_from": "chest-xray"},
    "small": {"expert": "none"},
    "default": {},
}


def write_sheet(path: Path, samples: Sequence[Sample]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "label", "patient"])
        for sample in samples:
            writer.writerow([Path(str(sample.source)).resolve(), sample.label, sample.group or sample.name])
    return path


def timed(sheet: Path, model: Path, **settings: Any) -> tuple[Summary, float]:
    start = time.perf_counter()
    summary = train(sheet, model, overwrite=True, progress=TerminalProgress(), **settings)
    return summary, time.perf_counter() - start


def own_images(data: Path, work: Path, threads: int | None) -> None:
    samples = read_labelled(data / "chest_xray", DataSettings())
    training = [sample for sample in samples if sample.split == "train"]
    chosen = np.random.default_rng(0).choice(len(training), 100, replace=False)
    sheet = write_sheet(work / "own.csv", [training[at] for at in chosen])
    test = write_sheet(work / "own-test.csv", [sample for sample in samples if sample.split == "test"])
    summary, _ = timed(sheet, work / "own", start_from="chest-xray", epochs=1, threads=threads)
    rows = [
        [name, f"{evaluate(model, test, threads=threads).accuracy.value:.1%}", fresh]
        for name, model, fresh in (
            ("chest-xray", "chest-xray", ""),
            ("Continued", work / "own", summary.fresh_evidence),
        )
    ]
    print_table(["Model", "Test accuracy", "Fresh evidence"], rows)


def new_site(data: Path, work: Path, starts: Sequence[str], threads: int | None) -> None:
    samples = []
    for sample in read_labelled(data / "chest_findings" / "labels.csv", DataSettings()):
        assert sample.findings is not None
        if sample.findings["Effusion"] or not any(sample.findings.values()):
            samples.append(replace(sample, label="effusion" if sample.findings["Effusion"] else "normal"))
    patients = sorted({sample.group or "" for sample in samples})
    order = dict(zip(patients, np.random.default_rng(0).permutation(len(patients)), strict=True))
    samples.sort(key=lambda sample: order[sample.group or ""])
    taken = {sample.group for sample in samples[:200]}
    sheet = write_sheet(work / "site.csv", samples[:200])
    test = write_sheet(work / "site-test.csv", [sample for sample in samples if sample.group not in taken])
    rows = []
    for name in starts:
        _, seconds = timed(sheet, work / f"site-{name}", threads=threads, **STARTS[name])
        result = evaluate(work / f"site-{name}", test, threads=threads)
        assert result.auc
        auc = f"{result.auc.value:.3f} ({result.auc.low:.3f} to {result.auc.high:.3f})"
        rows.append([name, f"{seconds:.0f}", result.images, auc])
    print_table(["Start", "Seconds", "Other images", "AUC"], rows)


def swapped_labels(data: Path, work: Path, threads: int | None) -> None:
    samples = [each for each in read_labelled(data / "blood_cells", DataSettings()) if each.split == "train"]
    classes = sorted({sample.label for sample in samples})
    rng = np.random.default_rng(0)
    swapped = set()
    for at in rng.choice(len(samples), len(samples) // 20, replace=False):
        others = [name for name in classes if name != samples[at].label]
        samples[at] = replace(samples[at], label=str(rng.choice(others)))
        swapped.add(Path(samples[at].name).name)
    # The list comes from the experts, so the primary need not train for long.
    sheet = write_sheet(work / "labels.csv", samples)
    summary, _ = timed(sheet, work / "labels", epochs=1, threads=threads)
    assert summary.doubtful_labels
    with summary.doubtful_labels.open(newline="", encoding="utf-8") as file:
        names = [Path(row["path"]).name for row in csv.DictReader(file)]
    found = len(swapped & set(names[: len(names) // 10]))
    print_table(["Images", "Swapped", "In the first tenth"], [[len(names), len(swapped), found]], texts=0)


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.option("--work", default="build/retraining", type=Path, show_default=True)
@click.option("--part", "parts", multiple=True, type=click.Choice(["own", "site", "labels"]))
@click.option("--start", "starts", multiple=True, type=click.Choice(list(STARTS)), help="For `site`.")
@click.option("--threads", type=int)
def main(data: Path, work: Path, parts: Sequence[str], starts: Sequence[str], threads: int | None) -> None:
    keep_freed_memory()
    work.mkdir(parents=True, exist_ok=True)
    if not parts or "own" in parts:
        own_images(data, work, threads)
    if not parts or "site" in parts:
        new_site(data, work, starts or list(STARTS), threads)
    if not parts or "labels" in parts:
        swapped_labels(data, work, threads)


if __name__ == "__main__":
    main()
