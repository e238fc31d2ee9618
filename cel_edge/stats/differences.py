"""Differences between two models on the same images, and between two groups of images."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Indices, Mask
from .balance import class_weights
from .binomial import fewest_trials
from .intervals import Z, effective_trials, variance
from .roc import Area


@dataclass(frozen=True)
class Change:
    """A figure before and after, and the 95% interval of `after − before`."""

    before: float
    after: float
    low: float
    high: float


def paired_change(before: Mask, after: Mask, labels: Indices, patients: Indices) -> Change:
    """The change in the share of marked images, with the classes in `labels` weighted equally.

    One patient is imagined who gained and one who lost, so that a few images that agree do not pass for
    proof. With one class and an image for each patient, this is Bonett and Price's interval.
    """
    weights = class_weights(labels)
    gains = after.astype(float) - before
    value = float(weights @ gains)
    class_gains = np.bincount(labels, gains) / np.maximum(np.bincount(labels), 1)
    trials = fewest_trials(weights, patients)
    seen = variance(weights * (gains - class_gains[labels]), patients) * trials**2
    imagined = 2 + 2 * value**2 * trials / (trials + 2)
    centre = value * trials / (trials + 2)
    half = Z * math.sqrt(seen + imagined) / (trials + 2)
    return Change(
        before=_mean_by_class(before, labels),
        after=_mean_by_class(after, labels),
        low=max(centre - half, -1.0),
        high=min(centre + half, 1.0),
    )


def _mean_by_class(marked: Mask, labels: Indices) -> float:
    sizes = np.bincount(labels)
    return float((np.bincount(labels, marked)[sizes > 0] / sizes[sizes > 0]).mean())


def area_change(before: Area, after: Area) -> Change:
    """The change in AUC on the same images, with DeLong's interval."""
    value = after.value - before.value
    half = Z * math.sqrt(variance(after.influence - before.influence, after.patients))
    # Two perfect AUCs have no variance, yet one more patient could part them.
    half = max(half, 1 / (after.trials + 2))
    return Change(before.value, after.value, max(value - half, -1.0), min(value + half, 1.0))


def chance_of_so_few(marked: Mask, inside: Mask, patients: Indices) -> float:
    """The p-value for a lower share of marked images `inside` a group than outside it. Neither is empty.

    It is Fisher's exact test, one-sided, on the number of independent trials that each side is worth.
    """
    hits, trials = _worth(marked[inside], patients[inside])
    other_hits, other_trials = _worth(marked[~inside], patients[~inside])
    all_hits = hits + other_hits
    possible = range(max(0, all_hits - other_trials), hits + 1)
    log_all = _log_ways(trials + other_trials, all_hits)
    logs = (_log_ways(trials, few) + _log_ways(other_trials, all_hits - few) - log_all for few in possible)
    return min(1.0, sum(map(math.exp, logs)))


def _worth(marked: Mask, patients: Indices) -> tuple[int, int]:
    """The marked trials and all trials that the images are worth."""
    value = float(marked.mean())
    fewest = fewest_trials(np.ones(len(marked)), patients)
    trials = max(1, round(effective_trials(value, (marked - value) / len(marked), patients, fewest)))
    return round(value * trials), trials


def _log_ways(count: int, chosen: int) -> float:
    return math.lgamma(count + 1) - math.lgamma(chosen + 1) - math.lgamma(count - chosen + 1)
