"""Whether answers are clearly better than chance."""

import numpy as np

from ..arrays import Indices
from ..stats.balance import class_weights

_STANDARD_ERRORS = 2.0


def better_than_chance(said: Indices, labels: Indices, patients: Indices) -> bool:
    """Whether balanced accuracy beats that of the same answers given at random, by two standard errors.

    One answer for everything, which is what a folder of the wrong images gets, scores exactly chance.
    """
    if len(np.unique(labels)) < 2:
        return False
    weights = class_weights(labels)
    classes = max(said.max(), labels.max()) + 1
    by_luck = np.bincount(said, weights, minlength=classes)[labels]
    gains = weights * ((said == labels) - by_luck)
    # At worst a patient's images all rise and fall together, and then their deviations add up.
    deviations = np.bincount(patients, weights * np.sqrt(by_luck * np.maximum(1 - by_luck, 0)))
    return bool(gains.sum() > _STANDARD_ERRORS * np.linalg.norm(deviations) + 1e-9)
