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
    rows: Indices,
    thresholds: Sequence[float],
    fit: Callable[[Sequence[Member], Indices], Member],
    margins: Callable[[Member, Indices], Floats],
    select: Select,
) -> tuple[list[Member], list[Indices]]:
    """The members M_i and their training sets X_i. `fit` starts from the weights of the last member given."""
    members = [fit([], rows)]
    subsets = [rows]
    for threshold in thresholds:
        subsets.append(select(subsets[-1], margins(members[-1], subsets[-1]), threshold))
        members.append(fit(members, subsets[-1]))
    return members, subsets


def train_independent(
    rows: Indices, count: int, fit: Callable[[Sequence[Member], Indices], Member]
) -> tuple[list[Member], list[Indices]]:
    """The plain ensemble, which Algorithm 1 is set against: every member trains on everything."""
    members: list[Member] = []
    for _ in range(count):
        members.append(fit(members, rows))
    return members, [rows] * count


def low_margin(rows: Indices, margins: Floats, threshold: float) -> Indices:
    """The paper's X_i."""
    return rows[margins <= threshold]


def guarded_low_margin(targets: Indices, rows: Indices, margins: Floats, threshold: float) -> Indices:
    """X_i, with each class topped up from its next lowest margins. `targets` is images × heads.

    A complement that sees one class, or a handful of images, learns that and nothing else.
    """
    chosen = margins <= threshold
    for labels in targets[rows].T:
        for label in np.unique(labels[labels >= 0]):
            own = np.flatnonzero(labels == label)
            least = max(_LEAST_IMAGES, round(_LEAST_SHARE * len(own)))
            chosen[own[np.argsort(margins[own], kind="stable")[:least]]] = True
    return rows[chosen]


def with_replay(hard: Indices, everything: Indices, rng: np.random.Generator) -> Indices:
    """One epoch of a complement: a draw from X_i, among more from all the training data.

    On X_i alone it would forget the easy images, and learn X_i's odd mix of classes and wrong labels.
    """
    total = max(round(COMPLEMENT_EPOCH * len(everything)), 2)
    from_hard = math.ceil(_HARD_SHARE * total)
    hard_draw = np.resize(rng.permutation(hard), from_hard)
    easy_draw = rng.permutation(everything)[: total - from_hard]
    return rng.permutation(np.concatenate([hard_draw, easy_draw]))


def site_repeats(sites: Indices) -> Indices:
    """How often each image comes up in an epoch, so that a site counts as the square root of its size.

    A site with a hundredth of the images of another then has a tenth of its say. With an equal say, its few
    images would be learned by heart.
    """
    _, index, sizes = np.unique(sites, return_inverse=True, return_counts=True)
    repeats: Indices = np.rint(np.sqrt(sizes.max() / sizes)).astype(np.intp)[index]
    return repeats
