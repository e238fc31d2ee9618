"""Does the default cascade beat its primary, its controls and single networks? Every step resumes.

DATA holds the sets as folders: chest_xray, eardrum, caltech10 and fashion-mnist (the IDX files).
"""

import csv
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.model_selection import StratifiedKFold

from cel_edge import Classifier
from cel_edge.cli.terminal import TerminalProgress
from cel_edge.datasets import Sample, class_indices, read_labelled, survey
from cel_edge.fitting.scoring import score
from cel_edge.images import ReadOptions
from cel_edge.model import read_model
from cel_edge.model.manifest import PixelInput
from cel_edge.progress import LOGGED
from cel_edge.system.memory import keep_freed_memory
from cel_edge.training import Settings, train
from cel_edge.training.algorithm import COMPLEMENT_EPOCH
from cel_edge.training.plan import make_plan

SETS: dict[str, dict[str, Any]] = {
    "chest_xray": {"group": r"person\d+_(?:bacteria|virus)|(?:NORMAL2-)?IM-\d+"},
    "eardrum": {"augment": "rotate-flip"},
    "caltech10": {},
    "fashion-mnist": {},
}
FOLDS = 5
# default: no options. longer: its primary, trained for the steps of both members. second: an independent
# network of the complement's size. middle: one of a size between the two.
VARIANTS = ("default", "longer", "second", "middle")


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


def control(variant: str, default: Path, run: int) -> dict[str, Any] | None:
    """The settings of a single network, from the sizes and the training set of the default model."""
    manifest = read_model(default).manifest
    small, large = (member.input.size for member in manifest.members if isinstance(member.input, PixelInput))
    assert manifest.training
    if variant == "longer":
        plan = make_plan(Settings(), images=sum(manifest.training.subsets[0]), side=large, colour=False)
        return {"size": small, "epochs": round(plan.primary.epochs * (1 + COMPLEMENT_EPOCH))}
    if variant == "second":
        return {"size": large, "seed": run + 100 * (small == large)}
    return {"size": round((small * large) ** 0.5 / 32) * 32} if small < large else None


def held_out_test(labelled: Path) -> list[Sample]:
    return [sample for sample in read_labelled(labelled) if sample.split == "test"]


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.option("--work", default="build/recipes", type=Path)
@click.option("--set", "names", multiple=True, type=click.Choice(list(SETS)), default=list(SETS))
@click.option("--run", "runs", multiple=True, type=int, default=range(FOLDS), help="The seed, and the fold.")
@click.option("--variant", "variants", multiple=True, type=click.Choice(VARIANTS), default=VARIANTS)
@click.option("--threads", type=int)
def main(
    data: Path, work: Path, names: list[str], runs: list[int], variants: list[str], threads: int | None
) -> None:
    keep_freed_memory()
    work.mkdir(parents=True, exist_ok=True)
    for run, name, variant in ((r, n, v) for r in runs for n in names for v in variants):
        folder = work / f"{name}.{run}.{variant}"
        scores = work / f"{folder.name}.npz"
        single = {} if variant == "default" else control(variant, work / f"{name}.{run}.default", run)
        if scores.exists() or single is None:
            continue
        labelled = labelled_set(data, name, run, work)
        settings = SETS[name] | {"seed": run, "threads": threads} | (single and single | {"complements": 0})
        summary = train(labelled, folder, resume=True, progress=TerminalProgress(), **settings)
        samples, classifier = held_out_test(labelled), Classifier.load(folder, threads=threads)
        logits = score(classifier, samples, ReadOptions(), LOGGED).logits
        np.savez(scores, logits=logits, labels=class_indices(samples, classifier.classes))
        print(f"{folder.name}: {summary.balanced_accuracy:.2%} balanced accuracy on validation", flush=True)


if __name__ == "__main__":
    main()
