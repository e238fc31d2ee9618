"""The points of the report's curves."""

import numpy as np

from ...arrays import Floats, Indices, Mask
from ...fitting.answers import Answers
from ...stats.intervals import Estimate, share
from ...stats.metrics import bins


def _descending(scores: Floats, marked: Mask) -> tuple[Indices, Indices]:
    """For each distinct score, highest first: how many images reach it, and how many of those are marked."""
    order = np.argsort(-scores, kind="stable")
    last = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    return last + 1, np.cumsum(marked[order], dtype=np.intp)[last]


def roc(scores: Floats, positive: Mask) -> tuple[Floats, Floats]:
    """False and true positive rates."""
    reached, found = _descending(scores, positive)
    return np.append(0.0, (reached - found) / (~positive).sum()), np.append(0.0, found / positive.sum())


def risk_coverage(margins: Floats, right: Mask) -> tuple[Floats, Floats]:
    """The share of images answered, largest margins first, and the share of errors among them."""
    answered, wrong = _descending(margins, ~right)
    return answered / len(margins), wrong / answered


def reliability(answers: Answers) -> list[tuple[float, Estimate]]:
    """The mean confidence and the accuracy of each bin that holds images."""
    confidence, right = answers.confidence, answers.right
    steps = bins(confidence)
    inside = (steps == step for step in np.unique(steps))
    return [(float(confidence[rows].mean()), share(right[rows], answers.patients[rows])) for rows in inside]


def accuracy_by_cost(answers: Answers) -> tuple[Floats, Floats]:
    """The share of images that run the complements, and the accuracy, as α rises from 0."""
    gains = (answers.full_sum_said == answers.labels).astype(int) - answers.primary_right
    _, step, sizes = np.unique(answers.primary_margin, return_inverse=True, return_counts=True)
    right = answers.primary_right.sum() + np.append(0.0, np.bincount(step, gains).cumsum())
    return np.append(0.0, sizes.cumsum()) / len(gains), right / len(gains)
