"""The points of the report's curves."""

import numpy as np

from ...arrays import Floats, Indices, Mask
from ...stats.intervals import Estimate, share
from ...stats.metrics import bins
from ...stats.roc import descending
from ..graded import Graded, Workings


def risk_coverage(certainty: Floats, right: Mask) -> tuple[Floats, Floats]:
    """The share of images answered, the surest first, and the share of errors among them."""
    _, answered, wrong = descending(certainty, ~right)
    return answered / len(certainty), wrong / answered


def reliability(graded: Graded) -> list[tuple[float, Estimate]]:
    """The mean confidence and the accuracy of each bin that holds answers."""
    steps = bins(graded.confidence)
    inside = (graded.where(steps == step) for step in np.unique(steps))
    return [(float(answers.confidence.mean()), share(answers.right, answers.patients)) for answers in inside]


def accuracy_by_cost(labels: Indices, workings: Workings) -> tuple[Floats, Floats]:
    """The share of images that run the complements, and the accuracy, as α rises from 0."""
    primary_right = workings.members_said[0] == labels
    gains = (workings.full_sum_said == labels).astype(int) - primary_right
    _, step, sizes = np.unique(workings.primary_margin, return_inverse=True, return_counts=True)
    right = primary_right.sum() + np.append(0.0, np.bincount(step, gains).cumsum())
    return np.append(0.0, sizes.cumsum()) / len(gains), right / len(gains)
