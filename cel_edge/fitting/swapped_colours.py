"""Teach a model of colour to refuse its own kind of picture with red and blue swapped.

OpenCV's frames are BGR, and an app that passes them on as RGB gets confident, wrong answers. The distance
misses many of them, because training teaches the trunk to overlook the colour of the light.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from ..arrays import Indices
from ..datasets import Sample
from ..images import ReadOptions
from ..inference.classifier import Classifier
from ..model import Model
from ..model.familiarity import Summaries, foreign_gates
from ..progress import Progress
from .familiarity import gate_between, with_gates
from .scoring import Scores, score

_MOST_COPIES = 500
_LEAST_COPIES = 10
_STOPPED = 0.9  # the share of the copies that a gate must stop to be of use


def refusing_swapped_colours(
    model: Model,
    classifier: Classifier,
    samples: Sequence[Sample],
    scores: Scores,
    groups: Indices,
    read: ReadOptions,
    progress: Progress,
) -> Model:
    """`model` comes from `with_familiarity` on these samples, and `classifier` gave their scores."""
    rows = np.flatnonzero(~scores.grey)
    if classifier.members.grey or len(rows) < _LEAST_COPIES:
        return model
    rows = rows[:: math.ceil(len(rows) / _MOST_COPIES)]
    some = [samples[row] for row in rows.tolist()]
    copies = score(
        classifier, some, read, progress, complements=False, summaries=True, any_kind=True, swap_colours=True
    ).summaries
    labels = np.unique([sample.label for sample in some], return_inverse=True)[1]
    gate = gate_against_copies(scores.summaries[rows], copies, labels, groups[rows])
    if gate is None:
        progress.note("These pictures have too many colours for the model to notice swapped red and blue")
        return model
    model = with_gates(model, [*foreign_gates(model), gate])
    assert model.manifest.checks
    checks = replace(model.manifest.checks, colour_gate=True)
    return model.changed(replace(model.manifest, checks=checks), {})


def gate_against_copies(
    own: Summaries, copies: Summaries, labels: Indices, groups: Indices
) -> Summaries | None:
    """None if the copies could be the model's own, as where its pictures or its classes have all colours.

    Its line lies halfway, so that a picture in another light still passes.
    """
    changes = copies - own
    usual = changes @ changes.mean(axis=0) > 0  # the others were saved with swapped colours already
    for label in np.unique(labels):
        marks = usual[labels == label]
        if len(marks) > 1 and marks.mean() <= 0.5:
            return None
    if usual.mean() < _STOPPED:
        return None
    gate = gate_between(own[usual], groups[usual], copies[usual])
    halfway = (own[usual].mean(axis=0) + copies[usual].mean(axis=0)) @ gate[:-2] / 2
    gate[-2:] = max(gate[-1], halfway)
    return gate if np.mean(copies @ gate[:-2] > gate[-1]) >= _STOPPED else None
