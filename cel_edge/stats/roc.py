"""The ROC curve and the area under it. Variances are DeLong's, summed by patient as in Obuchowski (1997)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Indices, Mask
from .binomial import fewest_trials
from .intervals import Estimate, wilson


@dataclass(frozen=True, eq=False)
class Area:
    """An AUC, with what its interval is made from."""

    value: float
    influence: Floats  # each image's part in the error of `value`
    patients: Indices
    trials: float  # what the images are worth if those of one patient always agree

    @property
    def estimate(self) -> Estimate:
        return wilson(self.value, self.influence, self.patients, self.trials)


def descending(scores: Floats, marked: Mask) -> tuple[Floats, Indices, Indices]:
    """Each distinct score, highest first; how many images reach it; and how many of those are marked."""
    order = np.argsort(-scores, kind="stable")
    last = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    return scores[order][last], last + 1, np.cumsum(marked[order], dtype=np.intp)[last]


def roc(scores: Floats, positive: Mask) -> tuple[Floats, Floats, Floats]:
    """False positive rates, true positive rates, and the lowest score that counts as positive for each."""
    thresholds, reached, found = descending(scores, positive)
    false_rates = np.append(0.0, (reached - found) / (~positive).sum())
    true_rates = np.append(0.0, found / positive.sum())
    return false_rates, true_rates, np.append(np.inf, thresholds)


def area(scores: Floats, positive: Mask, patients: Indices) -> Area | None:
    """None unless there are images of both kinds."""
    if positive.all() or not positive.any():
        return None
    wins = np.empty(len(scores))
    wins[positive] = _above(scores[positive], scores[~positive])
    wins[~positive] = _above(-scores[~positive], -scores[positive])
    value = float(wins[positive].mean())
    influence = (wins - value) / np.where(positive, positive.sum(), (~positive).sum())
    trials = min(fewest_trials(side.astype(float), patients) for side in (positive, ~positive))
    return Area(value, influence, patients, trials)


def class_areas(probabilities: Floats, labels: Indices, patients: Indices) -> dict[int, Area]:
    """The AUC against the rest of each class that has images. Empty with a single class."""
    areas = {label: area(probabilities[:, label], labels == label, patients) for label in np.unique(labels)}
    return {int(label): found for label, found in areas.items() if found}


def mean_over_classes(areas: Sequence[Area]) -> Area:
    """The mean of `class_areas`, which are all of the same images."""
    patients = areas[0].patients
    # Two classes have one AUC between them, so k classes are worth k − 1 of them at most.
    trials = (len(areas) - 1) / float(np.mean([1 / each.trials for each in areas]))
    return Area(
        value=float(np.mean([each.value for each in areas])),
        influence=np.mean([each.influence for each in areas], axis=0),
        patients=patients,
        trials=min(trials, fewest_trials(np.ones(len(patients)), patients)),
    )


def mean_over_heads(areas: Sequence[Area]) -> Area:
    """The mean of AUCs that each have answers of their own, of patients that they may share."""
    patients = np.concatenate([each.patients for each in areas])
    trials = len(areas) / float(np.mean([1 / each.trials for each in areas]))
    return Area(
        value=float(np.mean([each.value for each in areas])),
        influence=np.concatenate([each.influence for each in areas]) / len(areas),
        patients=patients,
        trials=min(trials, fewest_trials(np.ones(len(patients)), patients)),
    )


def _above(scores: Floats, others: Floats) -> Floats:
    """For each score, the share of `others` below it, with ties as halves."""
    ordered = np.sort(others)
    return (ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")) / (2 * len(others))
