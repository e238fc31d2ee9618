"""The figures that are no plain share: balanced accuracy, AUC and calibration error."""

import math

import numpy as np

from ..arrays import Floats, Indices, Mask
from .balance import class_weights
from .binomial import fewest_trials
from .intervals import Estimate, Z, variance, wilson

BINS = 10


def bins(values: Floats) -> Indices:
    """Which of `BINS` equal steps from 0 to 1 holds each value."""
    return np.minimum((values * BINS).astype(np.intp), BINS - 1)


def balanced_accuracy(right: Mask, labels: Indices, patients: Indices) -> Estimate:
    """The mean sensitivity of the classes that have images."""
    sizes, weights = np.bincount(labels), class_weights(labels)
    sensitivities = np.bincount(labels, right) / np.maximum(sizes, 1)
    value = float(sensitivities[sizes > 0].mean())
    return wilson(
        value, weights * (right - sensitivities[labels]), patients, fewest_trials(weights, patients)
    )


def aucs(
    probabilities: Floats, labels: Indices, patients: Indices
) -> tuple[dict[int, Estimate], Estimate | None]:
    """The AUC against the rest of each class that has images, and their mean. None with a single class.

    The variance is DeLong's, summed by patient as in Obuchowski (1997).
    """
    present = np.unique(labels).tolist()
    if len(present) < 2:
        return {}, None
    each, total, trials = {}, np.zeros(len(labels)), []
    for label in present:
        scores, own = probabilities[:, label], labels == label
        wins = np.empty(len(labels))
        wins[own], wins[~own] = _above(scores[own], scores[~own]), _above(-scores[~own], -scores[own])
        value = float(wins[own].mean())
        influence = (wins - value) / np.where(own, own.sum(), (~own).sum())
        trials.append(min(fewest_trials(side.astype(float), patients) for side in (own, ~own)))
        each[label] = wilson(value, influence, patients, trials[-1])
        total += influence
    mean = float(np.mean([estimate.value for estimate in each.values()]))
    # Two classes have one AUC between them, so k classes are worth k − 1 of them at most.
    fewest = min(
        (len(present) - 1) / float(np.mean(np.reciprocal(trials))),
        fewest_trials(np.ones(len(labels)), patients),
    )
    return each, wilson(mean, total / len(present), patients, fewest)


def _above(scores: Floats, others: Floats) -> Floats:
    """For each score, the share of `others` below it, with ties as halves."""
    ordered = np.sort(others)
    return (ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")) / (2 * len(others))


def calibration_error(confidence: Floats, right: Mask, patients: Indices) -> Estimate:
    """The expected calibration error: the gap between confidence and accuracy, averaged over the bins."""
    count, step = len(right), bins(confidence)
    gaps = (right - confidence) / count
    by_bin = np.bincount(step, gaps)
    value = float(np.abs(by_bin).sum())
    spread = Z * math.sqrt(variance(np.sign(by_bin)[step] * gaps - value / count, patients))
    # Noise in a bin adds to the figure whichever way it falls, so the lower end allows for its mean size.
    noise = sum(math.sqrt(2 / math.pi * variance(gaps * (step == at), patients)) for at in np.unique(step))
    unseen = Z**2 / (fewest_trials(np.ones(count), patients) + Z**2)  # errors that so few images can hide
    return Estimate(value, max(0.0, value - spread - noise), min(1.0, value + max(spread, unseen)))
