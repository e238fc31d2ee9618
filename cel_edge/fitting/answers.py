"""What each member, the full sum and the cascade said about each image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Indices, Logits, Mask
from ..inference.classifier import Classifier
from ..model.cascade import margin, replay_cascades
from ..model.decision import Oddity, decide
from ..model.heads import Head
from ..system.parallel import ordered_map
from .scoring import Scores

_DISTANCE_ROWS = 256


@dataclass(frozen=True, eq=False)
class Answers:
    """One head's answers. Everything is by image, and is the cascade's unless its name says otherwise."""

    head: Head
    rows: Indices  # which of the scored images these are: those whose true class is known
    labels: Indices  # the true classes
    patients: Indices
    probabilities: Floats  # images × classes
    said: Indices
    members_said: list[Indices]
    full_sum_said: Indices
    margin: Floats
    certainty: Floats  # what the status goes by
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


def replay(classifier: Classifier, scores: Scores, targets: Indices, patients: Indices) -> list[Answers]:
    """For each head, the labels and statuses that `predict` gives, without running a network again.

    `targets` is images × heads, with −1 where the true class is unknown.
    """
    return replay_heads(classifier.heads, scores.logits, targets, patients, find_oddities(classifier, scores))


def find_oddities(classifier: Classifier, scores: Scores) -> list[Oddity | None]:
    familiarity = classifier.familiarity
    count = len(scores.grey)
    if familiarity is None:
        return [None] * count
    parts = (scores.summaries[at : at + _DISTANCE_ROWS] for at in range(0, count, _DISTANCE_ROWS))
    distances = np.concatenate(list(ordered_map(familiarity.distance, parts, classifier.threads)))
    return familiarity.oddities(scores.summaries, distances, scores.grey.tolist())


def replay_heads(
    heads: Sequence[Head],
    logits: Logits,
    targets: Indices,
    patients: Indices,
    oddities: list[Oddity | None] | None = None,
) -> list[Answers]:
    """`replay` for heads that are still being fitted. Without `oddities`, every image passes the checks."""
    answers = []
    outcomes = replay_cascades([head.cascade for head in heads], logits)
    for head, outcome, labels in zip(heads, outcomes, targets.T, strict=True):
        decision = decide(head, outcome, oddities or [None] * len(labels))
        rows = np.flatnonzero(labels >= 0)
        own = logits[:, rows, head.columns]
        statuses = np.array(decision.statuses)[rows]
        answers.append(
            Answers(
                head=head,
                rows=rows,
                labels=labels[rows],
                patients=patients[rows],
                probabilities=outcome.probabilities[rows],
                said=decision.labels[rows],
                members_said=[
                    head.cascade.probabilities(*member).argmax(axis=1) for member in enumerate(own)
                ],
                full_sum_said=head.cascade.full_sum(own).argmax(axis=1),
                margin=margin(outcome.probabilities)[rows],
                certainty=decision.certainty[rows],
                primary_margin=outcome.primary_margin[rows],
                early_exit=outcome.early_exit[rows],
                uncertain=statuses == "uncertain",
                unfamiliar=statuses == "unfamiliar",
            )
        )
    return answers
