"""Move a cascade to a target sensitivity, or to a lower α within a budget of changed labels."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arrays import Indices, Logits
from ..model.cascade import Cascade
from ..stats.binomial import cumulative, fewest_trials

CONFIDENCE = 0.95

_LARGEST_OFFSET = 50.0


def trials(patients: Indices) -> int:
    """One for each patient, and fewer if some have many more images than others."""
    return int(fewest_trials(np.ones(len(patients)), patients) + 1e-9)


def allowed_failures(patients: Indices, rate: float) -> int | None:
    """How many of these images may fail while the true rate is, with 95% confidence, at most `rate`.

    None if even no failure would show that.
    """
    count = trials(patients)
    most = int(np.count_nonzero(cumulative(count, rate) <= 1 - CONFIDENCE)) - 1
    return None if most < 0 else most * len(patients) // count


def patients_needed(rate: float) -> int:
    """The fewest for which `allowed_failures` has an answer."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-rate))


def answers(cascade: Cascade, logits: Logits) -> Indices:
    labels: Indices = cascade.replay(logits).probabilities.argmax(axis=1)
    return labels


def with_sensitivity(cascade: Cascade, logits: Logits, labels: Indices, wanted: int, misses: int) -> Cascade:
    """Miss at most `misses` of class `wanted`, with the fewest false alarms and then the least change."""

    def moved(offset: float) -> Cascade:
        offsets = list(cascade.offset)
        offsets[wanted] += offset
        return replace(cascade, offset=tuple(offsets))

    def errors(offset: float) -> tuple[int, int]:
        said = answers(moved(offset), logits) == wanted
        return int((~said & (labels == wanted)).sum()), int((said & (labels != wanted)).sum())

    offset = _edge(lambda b: errors(b)[0] <= misses, _LARGEST_OFFSET, -_LARGEST_OFFSET)
    if offset < 0:  # give up no sensitivity that buys nothing
        alarms = errors(offset)[1]
        offset = _edge(lambda b: errors(b)[1] <= alarms, offset, 0.0)
    return moved(offset)


def _edge(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    """The value nearest to `outside` at which `holds` is still true, by bisection from `inside`."""
    if holds(outside):
        return outside
    start = inside
    while abs(inside - outside) > 1e-4:
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    # A step back from the edge, where another device's rounding would tip the last image over.
    return inside + math.copysign(min(1e-3, abs(start - inside)), start - inside)


def with_lower_alpha(
    cascade: Cascade, logits: Logits, differing: int, keeps: Callable[[Cascade], bool]
) -> Cascade:
    """The lowest α that changes at most `differing` of the full sum's labels, and that `keeps` accepts."""
    full = replace(cascade, alpha=None).replay(logits)
    overturned = answers(replace(cascade, alpha=0.0), logits) != full.probabilities.argmax(axis=1)
    alphas = np.append(np.sort(full.primary_margin[overturned])[::-1] + 1e-6, 0.0)[: differing + 1]
    candidates = (replace(cascade, alpha=min(float(alpha), cascade.alpha or 1.0)) for alpha in alphas[::-1])
    return next(filter(keeps, candidates), cascade)
