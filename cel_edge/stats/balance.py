"""Count every class equally, however many images it has."""

import numpy as np

from ..arrays import Floats, Indices


def class_weights(labels: Indices) -> Floats:
    """A weight for each image, so that the classes present count equally and the weights sum to 1."""
    counts = np.bincount(labels)
    weights: Floats = 1 / (counts[labels] * np.count_nonzero(counts))
    return weights


def balanced_accuracy(probabilities: Floats, labels: Indices) -> float:
    return float((class_weights(labels) * (probabilities.argmax(axis=1) == labels)).sum())
