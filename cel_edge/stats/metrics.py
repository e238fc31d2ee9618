"""The figures that are no plain share: balanced accuracy and calibration error."""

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
    sizes = np.bincount(labels)
    weights = class_weights(labels)
    sensitivities = np.bincount(labels, right) / np.maximum(sizes, 1)
    value = float(sensitivities[sizes > 0].mean())
    return wilson(
        value, weights * (right - sensitivities[labels]), patients, fewest_trials(weights, patients)
    )


def calibration_error(confidence: Floats, right: Mask, patients: Indices) -> Estimate:
    """The expected calibration error: the gap between confidence and accuracy, averaged over the bins."""
    count = len(right)
    step = bins(confidence)
    gaps = (right - confidence) / count
    by_bin = np.bincount(step, gaps)
    value = float(np.abs(by_bin).sum())
    spread = Z * math.sqrt(variance(np.sign(by_bin)[step] * gaps - value / count, patients))
    # Noise in a bin adds to the figure whichever way it falls, so the lower end allows for its mean size.
    noise = sum(math.sqrt(2 / math.pi * variance(gaps * (step == at), patients)) for at in np.unique(step))
    unseen = Z**2 / (fewest_trials(np.ones(count), patients) + Z**2)  # errors that so few images can hide
    return Estimate(value, max(0.0, value - spread - noise), min(1.0, value + max(spread, unseen)))
