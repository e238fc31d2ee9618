"""Choose the images that the experts' heads are fitted on, where a set has more than they need."""

import numpy as np

from cel_edge.arrays import Floats, Indices

from ..targets import Targets

_HARD_SHARE = 0.25  # of each class's images; a head fitted on hard ones alone would learn the wrong labels


def choose_images(targets: Targets, sites: Indices, ease: Floats, most: int, seed: int) -> Indices:
    """At most `most` rows, as evenly as can be from each class at each site, in their first order.

    Those with the lowest `ease` come first, and the others at random.
    """
    if len(ease) <= most:
        return np.arange(len(ease))
    rng = np.random.default_rng(seed)
    turns = np.full(len(ease), len(ease))
    for labels in targets.values.T:
        strata = np.where(labels >= 0, labels + sites * targets.classes, -1)
        for stratum in np.unique(strata[strata >= 0]):
            queue = _queue(np.flatnonzero(strata == stratum), ease, rng)
            turns[queue] = np.minimum(turns[queue], np.arange(len(queue)))
    return np.sort(np.argsort(turns, kind="stable")[:most])


def _queue(rows: Indices, ease: Floats, rng: np.random.Generator) -> Indices:
    """An order of `rows`, any beginning of which has the hardest for its hard share."""
    by_hardness = np.argsort(np.argsort(ease[rows], kind="stable")) / _HARD_SHARE
    by_chance = rng.permutation(len(rows)) / (1 - _HARD_SHARE)
    return rows[np.argsort(np.minimum(by_hardness, by_chance), kind="stable")]
