"""Choose which results are `ok`, so that the promised share of them is right.

A set of results passes if its rate of error, plus one standard error, is within what the promise allows.
That rate is the larger of two: the one that was counted, and the one that a curve through all the evidence
expects. The curve keeps a lucky run of right answers from passing. The standard error counts patients, so
the less evidence there is, the surer a result must be.
"""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from ..arrays import Floats, Indices, Mask
from ..model.heads import Head, unproven
from ..model.manifest import ClassEvidence, Promise
from ..stats.balance import class_weights
from ..stats.binomial import fewest_trials
from .answers import Answers
from .chance import better_than_chance

# Beyond the promise, up to this share of results is referred in pursuit of this accuracy.
AIM = 0.99
MOST_REFERRED_FOR_AIM = 0.15
_AIM_FROM_RATE = 0.95  # whoever asks for less wants more answers

_LEAST_PATIENTS = 5
_LEAST_CERTAINTY = 0.2  # a toss-up is never ok, however well the easy images make up for it
_CLASS_SLACK = 2  # one class, or one label, may have this many times the errors that the promise allows


@dataclass(frozen=True)
class Evidence:
    """Answers for images that the networks which gave them did not learn from."""

    labels: Indices
    patients: Indices
    said: Indices
    certainty: Floats

    @property
    def wrong(self) -> Mask:
        return np.asarray(self.said != self.labels)

    def joined(self, other: "Evidence") -> "Evidence":
        return Evidence(
            np.concatenate([self.labels, other.labels]),
            np.concatenate([self.patients, other.patients]),
            np.concatenate([self.said, other.said]),
            np.concatenate([self.certainty, other.certainty]),
        )


def with_promise(answers: Answers, rate: float, cross_validated: Evidence | None = None) -> Head:
    head = answers.head
    promise = fit_promise(answers, rate, cross_validated)
    if head.name is not None or promise.jury:
        return replace(head, promise=promise)
    # Without a jury the certainty is the margin, so a port that reads only this threshold stays cautious.
    lowest = min((bar for bar in promise.ok_from if bar is not None), default=1.0)
    return replace(head, promise=promise, uncertain_below=max(head.uncertain_below, lowest))


def fit_promise(answers: Answers, rate: float, cross_validated: Evidence | None = None) -> Promise:
    head = answers.head
    classes = len(head.classes)
    jury = head.promise.jury if head.promise else None
    own = Evidence(answers.labels, answers.patients, answers.said, answers.certainty)
    evidence = own.joined(cross_validated) if cross_validated else own
    if len(np.unique(evidence.labels)) < classes or len(own.labels) == 0:
        return structs.replace(unproven(classes, "evidence", rate), jury=jury)
    if not better_than_chance(evidence.said, evidence.labels, evidence.patients):
        enough = len(np.unique(evidence.patients)) >= _LEAST_PATIENTS or evidence.wrong.any()
        return structs.replace(unproven(classes, "chance" if enough else "evidence", rate), jury=jury)

    floor = _LEAST_CERTAINTY
    if head.name is None and rate >= _AIM_FROM_RATE:
        floor = max(floor, _bar_for_aim(evidence))
    bars = fit_bars(evidence, classes, rate, floor, each_label=head.name is not None)
    if cross_validated and _contradicted(answers, own.certainty >= bars[own.said], rate):
        evidence = own
        bars = np.maximum(bars, fit_bars(own, classes, rate, floor, each_label=head.name is not None))
    ok = (own.certainty >= bars[own.said]) & (answers.margin >= head.uncertain_below)
    counts = [
        ClassEvidence(int(mine.sum()), int((mine & ok).sum()), int((mine & ok & own.wrong).sum()))
        for mine in (own.labels == label for label in range(classes))
    ]
    return Promise(
        rate=rate,
        ok_from=tuple(bar if bar <= 1 else None for bar in bars.tolist()),
        withheld=None if (bars <= 1).any() else "evidence",
        jury=jury,
        patients=len(np.unique(own.patients)),
        classes=tuple(counts),
        cross_validated=len(evidence.labels) - len(own.labels),
    )


def _contradicted(answers: Answers, ok: Mask, rate: float) -> bool:
    """Whether the model's own `ok` results, or its early exits among them, are clearly short of the rate.

    Then the experts' answers are no stand-in for its own, as when validation is on another site's images.
    """
    for among in (ok, ok & answers.early_exit):
        allowed = (1 - rate) * np.count_nonzero(among)
        if np.count_nonzero(among & ~answers.right) > max(allowed + np.sqrt(allowed * rate), 1):
            return True
    return False


def fit_bars(evidence: Evidence, classes: int, rate: float, floor: float, each_label: bool) -> Floats:
    """For each label, the least certainty that is ok, or infinity.

    With `each_label`, the results of each label must keep the promise by themselves.
    """
    judge = _Judge(evidence, rate)
    # Half a patient of the rarest class, missed, must fit within the promise. Fewer cannot show such misses.
    fewest = min(len(np.unique(evidence.patients[evidence.labels == label])) for label in range(classes))
    if 0.5 / (fewest + 1) / classes > 1 - rate:
        return np.full(classes, np.inf)
    bars: Floats = np.full(classes, floor)
    if each_label:
        for label in range(classes):
            bars[label] = judge.lowest_bar(evidence.said == label, floor)
        return bars
    while True:
        bars = np.maximum(bars, judge.lowest_bar(evidence.certainty >= bars[evidence.said], floor))
        if not _spare_weak_classes(bars, evidence, _CLASS_SLACK * (1 - rate)):
            return bars


class _Judge:
    def __init__(self, evidence: Evidence, rate: float) -> None:
        self._evidence = evidence
        self._allowed = 1 - rate
        # The promise holds with the classes weighted equally, and as common as they are here.
        weightings = (class_weights(evidence.labels), np.ones(len(evidence.labels)))
        self._views = [(weights, _expected_errors(evidence, weights)) for weights in weightings]

    def lowest_bar(self, among: Mask, floor: float) -> float:
        """The least certainty, from `floor` up, at which the results `among` pass. Infinity if none does."""
        evidence = self._evidence
        rows = np.flatnonzero(among & (evidence.certainty >= floor))
        rows = rows[np.argsort(-evidence.certainty[rows], kind="stable")]
        certainty = evidence.certainty[rows]
        patients = evidence.patients[rows]

        # Each place in `rows` stands for the results up to there. It cannot part results that tie.
        passes = np.diff(certainty, append=-np.inf) < 0
        passes &= np.cumsum(_earlier_of_patient(np.ones(len(rows)), patients) == 0) >= _LEAST_PATIENTS
        for all_weights, expected in self._views:
            weights = all_weights[rows]
            total = np.cumsum(weights)
            counted = np.cumsum(weights * evidence.wrong[rows])
            error = np.maximum(counted, np.cumsum(weights * expected[rows])) / total
            # As `fewest_trials`, for every place at once.
            trials = total**2 / np.cumsum(weights * (weights + 2 * _earlier_of_patient(weights, patients)))
            passes &= error + np.sqrt(error * np.maximum(1 - error, 0) / trials) <= self._allowed
        if not passes.any():
            return np.inf
        last = int(np.flatnonzero(passes)[-1])
        below = certainty[last + 1] if last + 1 < len(rows) else floor
        return float(certainty[last] + below) / 2


def _earlier_of_patient(weights: Floats, patients: Indices) -> Floats:
    """For each image, the total weight of the same patient's images before it."""
    totals: dict[int, float] = {}
    earlier = np.empty(len(weights))
    for row, (patient, weight) in enumerate(zip(patients.tolist(), weights.tolist(), strict=True)):
        earlier[row] = totals.get(patient, 0.0)
        totals[patient] = earlier[row] + weight
    return earlier


def _expected_errors(evidence: Evidence, weights: Floats) -> Floats:
    """Each result's chance of being wrong, from a logistic curve of one slope through all of them."""
    certainty = np.clip(evidence.certainty, -1 + 1e-9, 1 - 1e-9)
    log_odds = np.log((1 + certainty) / (1 - certainty))
    # Half an error is imagined, as Jeffreys's prior does, or a set without errors would expect none at all.
    doubt = 0.5 / (fewest_trials(weights, evidence.patients) + 1)
    wrong = np.where(evidence.wrong, 1 - doubt, doubt)
    low, high = 0.0, 8.0
    for _ in range(30):
        slope = (low + high) / 2
        expected: Floats = 1 / (1 + np.exp(slope * log_odds))
        if (weights * log_odds * (expected - wrong)).sum() > 0:
            low = slope
        else:
            high = slope
    return expected


def _spare_weak_classes(bars: Floats, evidence: Evidence, allowed: float) -> bool:
    """Raise `bars` where the rate is bought at one class's cost, and say whether any was raised.

    That is where too many images of one class are wrong and ok, or too many ok results with one label are
    wrong. A single error shows neither.
    """
    classes = len(bars)
    weights = class_weights(evidence.labels)
    ok = evidence.certainty >= bars[evidence.said]
    errors = ok & evidence.wrong
    missed = np.bincount(evidence.labels, errors, classes)
    weak_class = (missed >= 2) & (missed > allowed * np.bincount(evidence.labels, minlength=classes))
    false = np.bincount(evidence.said, errors * weights, classes)
    weak_label = false > allowed * np.bincount(evidence.said, ok * weights, classes)
    weak_label &= np.bincount(evidence.said, errors, classes) >= 2

    suspects = [errors & (evidence.labels == label) for label in np.flatnonzero(weak_class)]
    suspects += [errors & (evidence.said == label) for label in np.flatnonzero(weak_label)]
    for marked in suspects:
        rows = np.flatnonzero(marked)
        least_sure = rows[evidence.certainty[rows].argmin()]
        label = evidence.said[least_sure]
        bars[label] = max(bars[label], evidence.certainty[least_sure] + 1e-6)
    return bool(suspects)


def _bar_for_aim(evidence: Evidence) -> float:
    """The certainty that refers as few results as leave the rest 99% right, and 15% of them at most.

    Where there are enough to show that rate as the promise is shown, the count alone does not do.
    """
    shown = _Judge(evidence, AIM).lowest_bar(np.ones(len(evidence.labels), bool), _LEAST_CERTAINTY)
    if np.mean(evidence.certainty < shown) <= MOST_REFERRED_FOR_AIM:
        return shown
    order = np.argsort(evidence.certainty, kind="stable")
    certainty = evidence.certainty[order]
    weights = class_weights(evidence.labels)[order]
    right = weights * ~evidence.wrong[order]
    accuracy_from = np.cumsum(right[::-1])[::-1] / np.cumsum(weights[::-1])[::-1]
    most = int(MOST_REFERRED_FOR_AIM * len(order))
    enough = np.flatnonzero(accuracy_from[: most + 1] >= AIM)
    referred = enough[0] if len(enough) else most
    # Halfway even when none is referred: a call far closer than any seen here is not known to be right.
    below = certainty[referred - 1] if referred else 0.0
    return float(below + certainty[referred]) / 2
