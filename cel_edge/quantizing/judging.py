"""Measure an INT8 model beside its original, and say what speaks against it."""

import time
from dataclasses import dataclass

import numpy as np

from ..arrays import Indices
from ..datasets.settings import DataSettings
from ..fitting.answers import replay
from ..fitting.scoring import score
from ..inference.classifier import Classifier
from ..model import Model
from ..progress import Progress
from ..stats.balance import balanced_accuracy
from ..stats.sign_test import SIGNIFICANT, Comparison, compare
from .selection import Selection

MOST_CHANGED = 0.02

_TIMED_IMAGES, _ROUNDS = 200, 3


@dataclass(frozen=True)
class Figures:
    """One model on the judged images. All but the last two are shares of them."""

    accuracy: float
    balanced_accuracy: float
    early_exits: float
    uncertain: float
    unfamiliar: float
    size: int  # bytes
    rate: float  # images per second on this CPU, decoding included


@dataclass(frozen=True)
class Judgement:
    images: int
    original: Figures
    int8: Figures
    changed: int  # labels
    comparison: Comparison
    objections: tuple[str, ...]


def judge(
    original: Model, int8: Model, chosen: Selection, options: DataSettings, progress: Progress
) -> Judgement:
    classifiers = [Classifier(model, device="cpu", threads=options.threads) for model in (original, int8)]
    (before, old), (after, new) = (
        _measure(classifier, rate, chosen, options, progress)
        for classifier, rate in zip(classifiers, _rates(classifiers, chosen, options), strict=True)
    )
    labels, patients = chosen.labels, chosen.patients
    return Judgement(
        len(labels),
        before,
        after,
        int(np.count_nonzero(old != new)),
        compare(old == labels, new == labels, patients),
        tuple(objections(old, new, labels, patients, original.manifest.classes)),
    )


def objections(
    old: Indices, new: Indices, labels: Indices, patients: Indices, classes: tuple[str, ...]
) -> list[str]:
    """What is wrong with the answers `new`, beside `old`."""
    found = []
    if (changed := np.mean(old != new)) > MOST_CHANGED:
        found.append(f"INT8 changes {changed:.2%} of the labels, and {MOST_CHANGED:.0%} are allowed")
    # Gains on a common class can hide a loss on a rare one. The classes share one chance of a false alarm.
    tests = [("accuracy", np.ones(len(labels), bool), SIGNIFICANT)]
    tests += [
        (f"sensitivity to {name}", labels == c, SIGNIFICANT / len(classes)) for c, name in enumerate(classes)
    ]
    for what, rows, level in tests:
        if rows.any():
            result = compare((old == labels)[rows], (new == labels)[rows], patients[rows])
            if result.p_value < level and not result.better:
                found.append(f"INT8 loses {what} (p = {result.p_value:.2g})")
    return found


def _measure(
    classifier: Classifier, rate: float, chosen: Selection, options: DataSettings, progress: Progress
) -> tuple[Figures, Indices]:
    model, familiarity = classifier.model, classifier.familiarity
    scores = score(
        classifier, chosen.judged, options.read_options, progress, summaries=familiarity is not None
    )
    answers = replay(classifier, scores, chosen.labels, chosen.patients)
    figures = Figures(
        accuracy=float(answers.right.mean()),
        balanced_accuracy=balanced_accuracy(answers.probabilities, chosen.labels),
        early_exits=float(answers.early_exit.mean()),
        uncertain=float(answers.uncertain.mean()),
        unfamiliar=float(answers.unfamiliar.mean()),
        size=sum(len(model.files[entry.file]) for entry in model.manifest.files()),
        rate=rate,
    )
    return figures, answers.said


def _rates(classifiers: list[Classifier], chosen: Selection, options: DataSettings) -> list[float]:
    """The best of a few rounds, in turn, so that neither warming up nor a busy moment decides."""
    step = -(-len(chosen.judged) // _TIMED_IMAGES)
    sources = [sample.source for sample in chosen.judged[::step]]

    def rate(classifier: Classifier) -> float:
        start = time.perf_counter()
        results = list(classifier.predict_many(sources, bits=options.bits, crop=options.crop))
        return len(results) / (time.perf_counter() - start)

    rounds = [[rate(classifier) for classifier in classifiers] for _ in range(_ROUNDS)]
    return [max(rates) for rates in zip(*rounds, strict=True)]
