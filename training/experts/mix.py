"""The last step of an expert's head: calibrate its logits, and let findings borrow from each other.

A rare finding has too few images to learn its own look from. Findings whose scores rise and fall together
look alike, so each one's score is mixed with those of its like. The mix is linear, and folds into the head.
"""

from typing import NamedTuple

import numpy as np

from cel_edge.arrays import Floats, Logits
from cel_edge.fitting.calibration import fit_offsets

from ..targets import Targets

_STRENGTHS = (0.0, 0.5, 1.0)


class Mix(NamedTuple):
    matrix: Floats  # outputs × outputs
    bias: Floats

    def of(self, logits: Logits) -> Floats:
        return np.asarray(logits @ self.matrix + self.bias)


def fit_mix(out_of_fold: Logits, targets: Targets) -> Mix:
    """For one head, a temperature. For findings, the calibrated mix with the lowest loss, if any helps."""
    if targets.heads == 1:
        return Mix(np.diag(1 / targets.temperatures(out_of_fold)), np.zeros(targets.outputs))
    scores = out_of_fold[:, 1::2] - out_of_fold[:, ::2]
    deviations = np.maximum(scores.std(axis=0), 1e-6)
    standard = (scores - scores.mean(axis=0)) / deviations
    correlations = standard.T @ standard / len(standard)
    likeness = correlations * np.abs(correlations)  # squared, so that chance likenesses hardly count
    np.fill_diagonal(likeness, 0)
    borrowed = likeness * deviations / deviations[:, None]
    mixes = [
        _calibrated(np.kron(np.eye(targets.heads) + strength * borrowed, np.eye(2)), out_of_fold, targets)
        for strength in _STRENGTHS
    ]
    return min(mixes, key=lambda mix: targets.loss(targets.probabilities(mix.of(out_of_fold))))


def _calibrated(matrix: Floats, logits: Logits, targets: Targets) -> Mix:
    mixed = (logits @ matrix).reshape(len(logits), targets.heads, 2)
    temperatures = np.ones(targets.heads)
    bias = np.zeros((targets.heads, 2))
    for head, labels in enumerate(targets.values.T):
        known = labels >= 0
        if len(np.unique(labels[known])) == 2:
            fitted = fit_offsets(mixed[None, known, head], labels[known])
            temperatures[head] = fitted.temperatures[0]
            bias[head] = fitted.offsets[0]
    return Mix(matrix / np.repeat(temperatures, 2), bias.ravel())
