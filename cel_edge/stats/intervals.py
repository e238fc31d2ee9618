"""95% intervals that allow for several images of one patient.

They are closed forms: a bootstrap is slower, and gives no width at all on a set without errors.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ..arrays import Floats, Indices, Mask
from .balance import class_weights
from .binomial import fewest_trials

Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    """A figure from 0 to 1, and its 95% interval."""

    value: float
    low: float
    high: float


def variance(influence: Floats, patients: Indices) -> float:
    """Of a figure whose error is the sum of each image's `influence`. Never less than without patients."""
    count = np.count_nonzero(np.bincount(patients))
    images = len(patients)
    # Bessel's correction for patients, relative to that for images, so that single images have none.
    correction = count / (count - 1) * (images - 1) / images if count > 1 else 1
    by_patient = correction * np.square(np.bincount(patients, influence)).sum()
    return float(max(by_patient, np.square(influence).sum()))


def effective_trials(value: float, influence: Floats, patients: Indices, fewest: float) -> float:
    """The number of independent trials that would give a share of `value` the same variance.

    Few errors say little about how they cluster, so one more is imagined, of the worst kind. `fewest` is
    what the images are worth if those of one patient always agree.
    """
    if patients.min() == patients.max():
        return 1.0
    imagined = 1 / len(patients)
    return (value * (1 - value) + imagined) / (variance(influence, patients) + imagined / fewest)


def wilson(value: float, influence: Floats, patients: Indices, fewest: float) -> Estimate:
    """Wilson's interval, at the effective number of trials."""
    value = min(max(value, 0.0), 1.0)
    trials = effective_trials(value, influence, patients, fewest)
    centre = (value * trials + Z**2 / 2) / (trials + Z**2)
    half = Z * math.sqrt(trials * value * (1 - value) + Z**2 / 4) / (trials + Z**2)
    return Estimate(value, centre - half if value > 0 else 0.0, centre + half if value < 1 else 1.0)


def share(marked: Mask, patients: Indices) -> Estimate:
    """The share of images that are marked. With an image for each patient, the interval is Wilson's own."""
    value = float(marked.mean())
    count = len(marked)
    return wilson(value, (marked - value) / count, patients, fewest_trials(np.ones(count), patients))


def share_among(marked: Mask, among: Mask, patients: Indices) -> Estimate | None:
    return share(marked[among], patients[among]) if among.any() else None


def balanced_share_among(marked: Mask, among: Mask, labels: Indices, patients: Indices) -> Estimate | None:
    """What `share_among` would be in a set that has equally many images of each class."""
    if not among.any():
        return None
    weights = class_weights(labels)[among]
    weights /= weights.sum()
    value = float(1 - weights[~marked[among]].sum()) if marked[among].any() else 0.0
    influence = weights * (marked[among] - value)
    return wilson(value, influence, patients[among], fewest_trials(weights, patients[among]))
