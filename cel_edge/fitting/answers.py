"""What each member, the full sum and the cascade said about each image."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats, Indices, Mask
from ..inference.classifier import Classifier
from ..model.cascade import margin
from ..system.parallel import ordered_map
from .scoring import Scores

_DISTANCE_ROWS = 256


@dataclass(frozen=True, eq=False)
class Answers:
    """Everything is by image, and is the cascade's unless its name says otherwise."""

    labels: Indices  # the true classes
    patients: Indices
    probabilities: Floats  # images × classes
    said: Indices
    members_said: list[Indices]
    full_sum_said: Indices
    margin: Floats
    primary_margin: Floats
    early_exit: Mask
    uncertain: Mask
    unfamiliar: Mask

    @property
    def right(self) -> Mask:
        return np.asarray(self.said == self.labels)

    @property
    def primary_right(self) -> Mask:
        return np.asarray(self.members_said[0] == self.labels)

    @property
    def ok(self) -> Mask:
        return ~(self.uncertain | self.unfamiliar)

    @property
    def confidence(self) -> Floats:
        return np.asarray(self.probabilities.max(axis=1))


def replay(classifier: Classifier, scores: Scores, labels: Indices, patients: Indices) -> Answers:
    """The labels and statuses that `predict` gives, without running a network again."""
    cascade, logits = classifier.cascade, scores.logits
    outcome = cascade.replay(logits)
    margins, unfamiliar = margin(outcome.probabilities), np.zeros(len(labels), bool)
    if classifier.familiarity:
        parts = (scores.summaries[at : at + _DISTANCE_ROWS] for at in range(0, len(labels), _DISTANCE_ROWS))
        distances = ordered_map(classifier.familiarity.distance, parts, classifier.threads)
        unfamiliar = np.concatenate(list(distances)) > 1
    return Answers(
        labels=labels,
        patients=patients,
        probabilities=outcome.probabilities,
        said=outcome.probabilities.argmax(axis=1),
        members_said=[cascade.probabilities(*member).argmax(axis=1) for member in enumerate(logits)],
        full_sum_said=replace(cascade, alpha=None).replay(logits).probabilities.argmax(axis=1),
        margin=margins,
        primary_margin=outcome.primary_margin,
        early_exit=outcome.early_exit,
        uncertain=(margins < classifier.model.manifest.uncertain_below) & ~unfamiliar,
        unfamiliar=unfamiliar,
    )
