"""The decision: from a cascade's outcome and the checks on the picture, to a label and a status.

Every command and service gets its statuses here, and nowhere else.
"""

from typing import Literal, NamedTuple

import numpy as np

from ..arrays import Floats, Indices, Logits
from .cascade import Outcome, margin, softmax
from .heads import Head
from .manifest import Jury

Status = Literal["ok", "uncertain", "unfamiliar", "error"]

# What the checks on the picture can find, whatever the networks answer.
Oddity = Literal["far", "foreign", "unusual", "near_foreign", "grey"]
# Why a result is not ok.
Reason = Oddity | Literal["unproven", "close_call"]

_STATUSES: dict[Reason | None, Status] = {
    "far": "unfamiliar",
    "foreign": "unfamiliar",
    "unusual": "uncertain",
    "near_foreign": "uncertain",
    "grey": "uncertain",
    "unproven": "uncertain",
    "close_call": "uncertain",
    None: "ok",
}


class Decision(NamedTuple):
    """Each has a value for every image."""

    labels: Indices
    certainty: Floats
    statuses: list[Status]
    reasons: list[Reason | None]


def decide(head: Head, outcome: Outcome, oddities: list[Oddity | None]) -> Decision:
    labels = outcome.probabilities.argmax(axis=1)
    margins = margin(outcome.probabilities)
    certainty = margins.copy()
    if head.promise and head.promise.jury and outcome.hard_logits.size:
        hard = ~outcome.early_exit
        certainty[hard] = lead(jury_probabilities(head.promise.jury, outcome.hard_logits), labels[hard])

    reasons: list[Reason | None] = []
    for row, label in enumerate(labels.tolist()):
        ok_from = head.promise.ok_from[label] if head.promise else 0.0
        if oddities[row] is not None:
            reasons.append(oddities[row])
        elif ok_from is None:
            reasons.append("unproven")
        elif outcome.early_exit[row] and margins[row] < head.promised_from:
            reasons.append("close_call")
        elif certainty[row] >= ok_from and margins[row] >= head.uncertain_below:
            reasons.append(None)
        else:
            reasons.append("close_call")
    return Decision(labels, certainty, [_STATUSES[reason] for reason in reasons], reasons)


def jury_probabilities(jury: Jury, logits: Logits) -> Floats:
    """From members × images × classes. The full sum is a poor measure of doubt, since it must favour the
    primary to stay exact, and sharpens the other members to make up for that.
    """
    return softmax(np.einsum("m,mnc->nc", jury.weights, logits) + jury.offset)


def lead(probabilities: Floats, labels: Indices) -> Floats:
    """Each label's probability less the largest of the others. It is negative where another class leads."""
    rows = np.arange(len(labels))
    others = probabilities.copy()
    others[rows, labels] = 0
    return np.asarray(probabilities[rows, labels] - others.max(axis=1))
