"""Train default models on five sets, and score each test split once. Every step resumes.

DATA holds the sets as folders: chest_xray, eardrum, caltech10 and blood_cells. EARS is the sheet that
otoscope_split.py writes. Times are for one core, so use an idle machine.
"""

import csv
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from timeit import timeit
from typing import Any

import click
import numpy as np
from msgspec import structs
from reporting import print_table
from sklearn.model_selection import StratifiedKFold

from cel_edge import Classifier
from cel_edge.cli.terminal import TerminalProgress
from cel_edge.datasets import Sample, class_indices, read_labelled, survey
from cel_edge.fitting.answers import replay
from cel_edge.fitting.scoring import score
from cel_edge.images import ReadOptions
from cel_edge.model import read_model
from cel_edge.model.manifest import Manifest
from cel_edge.progress import LOGGED
from cel_edge.system.memory import keep_freed_memory
from cel_edge.training import train

SETS: dict[str, dict[str, Any]] = {
    "eardrum": {},
    "blood_cells": {},
    "caltech10": {},
    "otoscope": {},
    "chest_xray": {"group": r"person\d+_(?:bacteria|virus)|(?:NORMAL2-)?IM-\d+"},
}
FOLDS = 5
TIMED_IMAGES = 10


def labelled_set(data: Path, name: str, run: int, work: Path) -> Path:
    """The set itself if it has a test split. Otherwise a fold, with one image of each cluster of copies."""
    path = work / f"{name}-fold-{run % FOLDS}.csv"
    if not path.exists():
        samples = read_labelled(data / name)
        if any(sample.split == "test" for sample in samples):
            return data / name
        kept = list(_without_copies(samples))
        folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(kept, [s.label for s in kept])
        test = set(list(folds)[run % FOLDS][1])
        with path.open("w", newline="") as file:
            rows = ([s.source, s.label, "test" if index in test else "train"] for index, s in enumerate(kept))
            csv.writer(file).writerows([["path", "label", "split"], *rows])
    return path


def _without_copies(samples: list[Sample]) -> Iterator[Sample]:
    found = survey(samples)
    for cluster in np.unique(found.copies):
        copies = [found.samples[row] for row in np.flatnonzero(found.copies == cluster)]
        if len({sample.label for sample in copies}) == 1:
            yield replace(copies[0], source=str(Path(str(copies[0].source)).absolute()))


def held_out_test(labelled: Path) -> list[Sample]:
    return [sample for sample in read_labelled(labelled) if sample.split == "test"]


def counts(folder: Path, labelled: Path, threads: int | None) -> dict[str, int]:
    """Of the test images. They are stored beside the model, so that no split is scored twice."""
    stored = folder.with_name(f"{folder.name}.json")
    if not stored.exists():
        samples = held_out_test(labelled)
        classifier = Classifier.load(folder, threads=threads)
        scores = score(classifier, samples, ReadOptions(), LOGGED)
        labels = class_indices(samples, classifier.classes)
        (answers,) = replay(classifier, scores, labels[:, None], np.arange(len(labels)))
        marks = {
            "images": np.ones(len(labels)),
            "right": answers.right,
            "primary": answers.primary_right,
            "convnext": answers.members_said[2] == labels,
            "ok": answers.ok,
            "ok and right": answers.ok & answers.right,
            "early": answers.early_exit,
        }
        stored.write_text(json.dumps({name: int(marked.sum()) for name, marked in marks.items()}))
    return dict(json.loads(stored.read_text()))


def milliseconds(folder: Path, labelled: Path) -> list[float]:
    """For one image on one core, decoding included: an early exit, every member, and ConvNeXt alone."""
    sources = [sample.source for sample in held_out_test(labelled)[:TIMED_IMAGES]]
    model = read_model(folder)
    convnext = structs.replace(model.manifest.members[2], weight=1.0)
    alone = Manifest(
        classes=model.manifest.classes, members=(convnext,), alpha=None, offset=model.manifest.offset
    )
    times = []
    for each, options in ((model, {"alpha": 0.0}), (model, {"full": True}), (model.changed(alone, {}), {})):
        classifier = Classifier(each, device="cpu", threads=1, **options)
        classifier.predict(sources[0])
        times.append(
            1000 * float(np.median([timeit(partial(classifier.predict, s), number=1) for s in sources]))
        )
    return times


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.argument("ears", type=Path)
@click.option("--work", default="build/recipes", type=Path)
@click.option("--set", "names", multiple=True, type=click.Choice(list(SETS)), default=list(SETS))
@click.option("--runs", default=1, help="Seeds, or folds, for each set. Eardrums always have five.")
@click.option("--threads", type=int)
def main(data: Path, ears: Path, work: Path, names: list[str], runs: int, threads: int | None) -> None:
    keep_freed_memory()
    work.mkdir(parents=True, exist_ok=True)
    rows = []
    for name in names:
        total: Counter[str] = Counter()
        for run in range(FOLDS if name == "eardrum" else runs):
            folder = work / f"{name}.{run}"
            labelled = ears if name == "otoscope" else labelled_set(data, name, run, work)
            if not folder.exists():
                settings = SETS[name] | {"seed": run, "threads": threads}
                train(labelled, folder, resume=True, progress=TerminalProgress(), **settings)
            total.update(counts(folder, labelled, threads))
        easy, hard, alone = milliseconds(folder, labelled)
        early = total["early"] / total["images"]
        shares = [total[key] / total["images"] for key in ("right", "primary", "convnext", "ok")]
        when_ok = f"{total['ok and right'] / total['ok']:.1%}" if total["ok"] else "–"
        times = (f"{ms:.0f}" for ms in (hard, early * easy + (1 - early) * hard, alone))
        rows.append([name, total["images"], *(f"{s:.1%}" for s in shares), when_ok, f"{early:.0%}", *times])
    header = ["Set", "Images", "Accuracy", "Primary", "ConvNeXt", "`ok`", "Right when `ok`", "Early exits"]
    print_table([*header, "Hard, ms", "Mean, ms", "ConvNeXt, ms"], rows)


if __name__ == "__main__":
    main()
