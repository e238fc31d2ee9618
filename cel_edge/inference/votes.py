"""What a frame says on each head, in one form for a label and for findings."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..model.heads import Head
from ..model.manifest import ABSENT, PRESENT
from .prediction import ExamReason, Finding, Prediction, Reason, Status


class Vote(NamedTuple):
    answer: int  # the index of a class
    sure: bool  # whether the answer is `ok`
    probabilities: Sequence[float]  # by class
    reason: Reason | ExamReason | None = None  # why it is not `ok`


def votes_of(prediction: Prediction, heads: Sequence[Head]) -> list[Vote]:
    """A vote for each head. An unfamiliar frame has none, even if `keep_unfamiliar` left it an answer."""
    if prediction.status not in ("ok", "uncertain"):
        return []
    if prediction.findings is None:
        assert prediction.label is not None and prediction.probabilities is not None
        classes = heads[0].classes
        probabilities = [prediction.probabilities[name] for name in classes]
        answer = classes.index(prediction.label)
        return [Vote(answer, prediction.status == "ok", probabilities, prediction.reason)]
    votes = []
    for head in heads:
        finding = prediction.findings[str(head.name)]
        assert finding.probability is not None
        answer = PRESENT if finding.present else ABSENT
        chances = (1 - finding.probability, finding.probability)
        votes.append(Vote(answer, finding.status == "ok", chances, finding.reason))
    return votes


def overall_status(findings: Iterable[Finding]) -> Status:
    """Of a familiar image or exam: `ok` only if every finding is."""
    return "ok" if all(finding.status == "ok" for finding in findings) else "uncertain"
