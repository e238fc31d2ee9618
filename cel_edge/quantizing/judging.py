"""Measure an INT8 model beside its original, and say what speaks against it."""

import time
from dataclasses import dataclass

import numpy as np

from ..arrays import Indices, Mask
from ..datasets.settings import DataSettings
from ..fitting.answers import Answers, replay
from ..fitting.scoring import score
from ..inference.classifier import Classifier
from ..model import Model
from ..progress import Progress
from ..stats.balance import class_weights
from ..stats.sign_test import SIGNIFICANT, Comparison, compare
from .selection import Selection

MOST_CHANGED = 0.02
MOST_OK_LOST = 0.1  # of all answers

_TIMED_IMAGES = 200
_ROUNDS = 3


@dataclass(frozen=True)
class Figures:
    """One model on the judged images. The figures of a model of findings are over all its answers."""

    accuracy: float
    balanced_accuracy: float
    early_exits: float
    uncertain: float
    unfamiliar: float
    ok: float
    wrong_ok: int  # a count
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
    old_rate, new_rate = _rates(classifiers, chosen, options)
    old_heads, new_heads = (_answers(each, chosen, options, progress) for each in classifiers)
    old = _Pooled(old_heads)
    new = _Pooled(new_heads)
    names = [
        name if each.head.name is None else f"{each.head.name} {name}"
        for each in old_heads
        for name in each.head.classes
    ]
    found = objections(old.said, new.said, old.labels, old.patients, tuple(names))
    rate = original.promised_rate
    found += ok_objections(old.ok, new.ok, old.right, new.right, old.patients, rate)
    # Among all answers, those of one class or of a rare finding would not show.
    for label, name in enumerate(names):
        own = old.labels == label
        wrong_before, wrong_now = (each.ok[own] & ~each.right[own] for each in (old, new))
        if (
            own.any()
            and rate is not None
            and wrong_now.sum() > max(2 * (1 - rate) * own.sum(), wrong_before.sum() + 1)
        ):
            found.append(
                f"INT8 is wrong and `ok` for {wrong_now.sum()} images of {name}, from {wrong_before.sum()}"
            )
    return Judgement(
        len(chosen.judged),
        old.figures(original, old_rate),
        new.figures(int8, new_rate),
        int(np.count_nonzero(old.said != new.said)),
        compare(old.right, new.right, old.patients),
        tuple(found),
    )


class _Pooled:
    """The answers of all heads as one list, in which each head's classes have numbers of their own."""

    def __init__(self, heads: list[Answers]) -> None:
        self._heads = heads
        self.labels = np.concatenate([each.labels + each.head.columns.start for each in heads])
        self.said = np.concatenate([each.said + each.head.columns.start for each in heads])
        self.patients = np.concatenate([each.patients for each in heads])
        self.ok = np.concatenate([each.ok for each in heads])
        self.right = self.said == self.labels

    def figures(self, model: Model, rate: float) -> Figures:
        return Figures(
            accuracy=float(self.right.mean()),
            balanced_accuracy=float(class_weights(self.labels) @ self.right),
            early_exits=float(np.concatenate([each.early_exit for each in self._heads]).mean()),
            uncertain=float(np.concatenate([each.uncertain for each in self._heads]).mean()),
            unfamiliar=float(np.concatenate([each.unfamiliar for each in self._heads]).mean()),
            ok=float(self.ok.mean()),
            wrong_ok=int(np.count_nonzero(self.ok & ~self.right)),
            size=sum(len(model.files[entry.file]) for entry in model.manifest.files()),
            rate=rate,
        )


def ok_objections(
    old_ok: Mask, new_ok: Mask, old_right: Mask, new_right: Mask, patients: Indices, promised: float | None
) -> list[str]:
    """What is wrong with the statuses `new_ok`, beside `old_ok`."""
    found = []
    old_wrong = old_ok & ~old_right
    new_wrong = new_ok & ~new_right
    result = compare(~old_wrong, ~new_wrong, patients)
    # One more error may be chance, and an original that breaks its promise here is no fault of INT8.
    breaks_promise = promised is not None and new_wrong.sum() > max(
        (1 - promised) * new_ok.sum(), old_wrong.sum() + 1
    )
    if breaks_promise:
        found.append(f"INT8 breaks the promise of `ok`: {new_right[new_ok].mean():.1%} of those are right")
    elif result.p_value < SIGNIFICANT and not result.better:
        found.append(f"INT8 gives more wrong `ok` results (p = {result.p_value:.2g})")
    if old_ok.mean() - new_ok.mean() > MOST_OK_LOST:
        found.append(f"INT8 says `ok` to {new_ok.mean():.1%}, from {old_ok.mean():.1%}")
    return found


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


def _answers(
    classifier: Classifier, chosen: Selection, options: DataSettings, progress: Progress
) -> list[Answers]:
    scores = score(classifier, chosen.judged, options.read_options, progress)
    return replay(classifier, scores, chosen.targets, chosen.patients)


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
