"""Teach a model of colour to refuse its own kind of picture with red and blue swapped.

OpenCV's frames are BGR, and an app that passes them on as RGB gets confident, wrong answers. The distance
misses many of them, because training teaches the trunk to overlook the colour of the light.
"""

from collections.abc import Sequence

import numpy as np

from ..arrays import Indices
from ..datasets import Sample
from ..images import ReadOptions
from ..inference.classifier import Classifier
from ..model import Model
from ..model.familiarity import Summaries, read_familiarity
from ..progress import Progress
from .familiarity import gate_between, with_gates
from .scoring import score

_MOST_COPIES = 500
_STOPPED = 0.9  # the share of the copies that a gate must stop to be of use


def refusing_swapped_colours(
    model: Model,
    classifier: Classifier,
    samples: Sequence[Sample],
    summaries: Summaries,
    groups: Indices,
    read: ReadOptions,
    progress: Progress,
) -> Model:
    """`model` has its checks, fitted on these samples. `classifier` gave their summaries."""
    familiarity = read_familiarity(model)
    if familiarity is None or not familiarity.needs_colour or classifier.members.grey:
        return model
    rows = np.unique(np.linspace(0, len(samples) - 1, _MOST_COPIES).round().astype(np.intp))
    some = [samples[row] for row in rows]
    swapped = score(
        classifier, some, read, progress, complements=False, summaries=True, any_kind=True, swap_colours=True
    ).summaries
    gates = [] if familiarity.gates is None else list(familiarity.gates)
    if any(_stops(gate, swapped) for gate in gates):
        return model
    gate = gate_against_copies(summaries[rows], groups[rows], swapped)
    return model if gate is None else with_gates(model, [*gates, gate])


def gate_against_copies(own: Summaries, groups: Indices, copies: Summaries) -> Summaries | None:
    """None if the copies could be the model's own, as where its pictures have all colours.

    Its line lies halfway, so that a picture in another light still passes.
    """
    gate = gate_between(own, groups, copies)
    halfway = (own.mean(axis=0) + copies.mean(axis=0)) @ gate[:-2] / 2
    gate[-2:] = max(gate[-1], halfway)
    return gate if _stops(gate, copies) else None


def _stops(gate: Summaries, copies: Summaries) -> bool:
    return bool(np.mean(copies @ gate[:-2] > gate[-1]) >= _STOPPED)
