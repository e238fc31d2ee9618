"""Algorithm 1 of Complementary Ensemble Learning (Nguyen and Chang), and what each member trains on."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from cel_edge.arrays import Floats, Indices

Member = TypeVar("Member")
Select = Callable[[Indices, Floats, float], Indices]

COMPLEMENT_EPOCH = 0.5  # its length, as a share of the primary's

_HARD_SHARE = 0.25
_LEAST_SHARE = 0.1
_LEAST_IMAGES = 8


def train_ensemble(
    samples: Indices,
    thresholds: Sequence[float],
    fit: Callable[[Sequence[Member], Indices], Member],
    margins: Callable[[Member, Indices], Floats],
    select: Select,
) -> tuple[list[Member], list[Indices]]:
    """The members M_i and their training sets X_i. `fit` starts from the weights of the last member given."""
    members, subsets = [fit([], samples)], [samples]
    for threshold in thresholds:
        subsets.append(select(subsets[-1], margins(members[-1], subsets[-1]), threshold))
        members.append(fit(members, subsets[-1]))
    return members, subsets


def train_independent(
    samples: Indices, count: int, fit: Callable[[Sequence[Member], Indices], Member]
) -> tuple[list[Member], list[Indices]]:
    """The plain ensemble, which Algorithm 1 is set against: every member trains on everything."""
    members: list[Member] = []
    for _ in range(count):
        members.append(fit(members, samples))
    return members, [samples] * count


def low_margin(samples: Indices, margins: Floats, threshold: float) -> Indices:
    """The paper's X_i."""
    return samples[margins <= threshold]


def guarded_low_margin(labels: Indices, samples: Indices, margins: Floats, threshold: float) -> Indices:
    """X_i, with each class topped up from its next lowest margins.

    A complement that sees one class, or a handful of images, learns that and nothing else.
    """
    chosen = margins <= threshold
    for label in np.unique(labels[samples]):
        own = np.flatnonzero(labels[samples] == label)
        least = max(_LEAST_IMAGES, round(_LEAST_SHARE * len(own)))
        chosen[own[np.argsort(margins[own], kind="stable")[:least]]] = True
    return samples[chosen]


def with_replay(hard: Indices, everything: Indices, rng: np.random.Generator) -> Indices:
    """One epoch of a complement: a draw from X_i, among more from all the training data.

    On X_i alone it would forget the easy images, and learn X_i's odd mix of classes and wrong labels.
    """
    total = max(round(COMPLEMENT_EPOCH * len(everything)), 2)
    from_hard = math.ceil(_HARD_SHARE * total)
    draws = np.resize(rng.permutation(hard), from_hard), rng.permutation(everything)[: total - from_hard]
    return rng.permutation(np.concatenate(draws))
