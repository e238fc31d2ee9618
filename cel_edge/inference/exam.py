"""One answer for an exam: the frames of a clip, or the views of one patient.

Frames of one ear are alike, and so are their mistakes. Nothing here adds up: every test is on a share of the
frames, so an exam shown ten times over gets the same answer, and no number of uncertain frames makes it `ok`.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

from ..errors import SettingError
from ..model.heads import Head
from ..model.manifest import ABSENT, PRESENT
from .prediction import ExamReason, Finding, Prediction, Reason, Status
from .votes import Vote, overall_status, votes_of

Per = Literal["file", "folder", "study"]  # what counts as one exam


def check_per(per: Per | None) -> None:
    if per is not None and per not in get_args(Per):
        raise SettingError(f"`per=` must be one of {', '.join(get_args(Per))}, not {per!r}")


@dataclass(frozen=True)
class Rule:
    """An answer is `ok` if it passes all three shares, and no frame is `ok` with another answer."""

    sure: float = 1 / 2  # more than this share of the familiar frames are `ok` with the answer
    dissent: float = 1 / 10  # at most this share of them give another
    # Its `ok` frames are at least this share of all frames, since a few frames of a room pass for familiar.
    of_all: float = 1 / 20


RULE = Rule()


class Exam:
    """Takes predictions one at a time, in constant memory. Use it from one thread at a time.

    Each prediction has one vote. So for several clips, add the `result` of an exam of each. A frame that
    is `ok` with another answer still keeps the whole from being `ok`.
    """

    def __init__(self, heads: Sequence[Head], rule: Rule = RULE) -> None:
        self._heads = heads
        self._rule = rule
        self._tallies = [_Tally(len(head.classes)) for head in heads]
        self._added = 0
        self._frames = 0
        self._familiar = 0
        self._failure: Prediction | None = None
        self._nearest: Prediction | None = None  # of the unfamiliar ones

    def add(self, prediction: Prediction) -> None:
        self._added += 1
        self._frames += prediction.frames or 1
        if prediction.status == "error":
            self._failure = self._failure or prediction
        elif prediction.status == "unfamiliar":
            if self._nearest is None or _distance(prediction) < _distance(self._nearest):
                self._nearest = prediction
        else:
            self._familiar += 1
            for tally, vote in zip(self._tallies, votes_of(prediction, self._heads), strict=True):
                tally.add(vote, prediction)

    def result(self) -> Prediction:
        """The answer so far. Its `path`, `frame`, `distance` and heatmap are those of the best frame.

        One frame that could not be read makes it an error, since that frame may have shown something.
        """
        if self._failure:
            result = self._failure
        elif self._familiar:
            result = self._one_label() if self._heads[0].name is None else self._findings()
        elif self._nearest:
            result = _with_places(self._nearest)
        else:
            raise SettingError("an exam needs at least one prediction")
        return replace(result, frames=self._frames)

    def _one_label(self) -> Prediction:
        classes = self._heads[0].classes
        (tally,) = self._tallies
        means = [total / self._familiar for total in tally.totals]
        label = means.index(max(means))
        status, reason = self._judge(tally, label)
        # With three classes or more, the highest mean may belong to a class that no frame chose.
        best = tally.best.get(label) or max(tally.best.values(), key=_rank)
        return replace(
            best.prediction,
            status=status,
            reason=reason,
            label=classes[label],
            confidence=means[label],
            probabilities=dict(zip(classes, means, strict=True)),
            heatmap=best.prediction.heatmap if label in tally.best else None,
        )

    def _findings(self) -> Prediction:
        findings: dict[str, Finding] = {}
        shown_by: dict[str, Prediction] = {}
        for head, tally in zip(self._heads, self._tallies, strict=True):
            name = str(head.name)
            # A view that cannot show a finding says that it is absent, so absence must not win a vote.
            present = PRESENT in tally.firm or tally.votes[PRESENT] > self._rule.dissent * self._familiar
            answer = PRESENT if present else ABSENT
            status, reason = self._judge(tally, answer)
            chance = tally.own_totals[answer] / tally.votes[answer]
            probability = chance if present else 1 - chance
            shown_by[name] = tally.best[answer].prediction
            own = _placed(shown_by[name], name)
            findings[name] = replace(own, status=status, reason=reason, probability=probability)
        likeliest = max(findings, key=lambda name: findings[name].probability or 0.0)
        shown = findings[likeliest]
        return replace(
            shown_by[likeliest],
            status=overall_status(findings.values()),
            reason=next((each.reason for each in findings.values() if each.reason), None),
            findings=findings,
            frame=shown.frame,
            heatmap=shown.heatmap,
        )

    def _judge(self, tally: "_Tally", answer: int) -> tuple[Status, Reason | ExamReason | None]:
        sure = tally.sure[answer]
        others = self._familiar - tally.votes[answer]
        if tally.contested or tally.firm - {answer} or others > self._rule.dissent * self._familiar:
            return "uncertain", "disagreement"
        if sure == 0:
            return "uncertain", tally.best[answer].reason or "close_call"
        if sure <= self._rule.sure * self._familiar or sure < self._rule.of_all * self._added:
            return "uncertain", "few_frames"
        return "ok", None


def answer_for_file(predictions: Iterable[Prediction], heads: Sequence[Head]) -> Prediction:
    """From the predictions of one file. That of a file with a single frame is its answer as it is."""
    rest = iter(predictions)
    first = next(rest)
    if first.frame is None:
        return first
    exam = Exam(heads)
    for prediction in itertools.chain([first], rest):
        exam.add(prediction)
    return exam.result()


class _Best(NamedTuple):
    sure: bool
    probability: float
    prediction: Prediction
    reason: Reason | ExamReason | None


class _Tally:
    """The votes of the familiar frames on one head. The lists are by class."""

    def __init__(self, classes: int) -> None:
        self.votes = [0] * classes
        self.sure = [0] * classes  # the votes that were `ok`
        self.totals = [0.0] * classes  # of the class's probability, over all frames
        self.own_totals = [0.0] * classes  # the same, over the frames that chose the class
        self.best: dict[int, _Best] = {}
        self.firm: set[int] = set()  # the answers that no number of other votes may outvote
        self.contested = False  # whether the frames of one voter, itself an exam, disagreed

    def add(self, vote: Vote, prediction: Prediction) -> None:
        answer = vote.answer
        self.votes[answer] += 1
        if vote.sure:
            self.sure[answer] += 1
        # An exam that is uncertain for either of these reasons may hold frames that are `ok`.
        if vote.sure or vote.reason in ("few_frames", "disagreement"):
            self.firm.add(answer)
        if vote.reason == "disagreement":
            self.contested = True
        for index, probability in enumerate(vote.probabilities):
            self.totals[index] += probability
        self.own_totals[answer] += vote.probabilities[answer]
        candidate = _Best(vote.sure, vote.probabilities[answer], prediction, vote.reason)
        if answer not in self.best or _rank(candidate) > _rank(self.best[answer]):
            self.best[answer] = candidate


def _rank(best: _Best) -> tuple[bool, float]:
    return best.sure, best.probability


def _distance(prediction: Prediction) -> float:
    return math.inf if prediction.distance is None else prediction.distance


def _placed(prediction: Prediction, name: str) -> Finding:
    """A finding that knows the file and the frame of its heatmap."""
    assert prediction.findings is not None
    finding = prediction.findings[name]
    if prediction.frames is not None:  # an exam's result, whose findings know already
        return finding
    return replace(finding, path=prediction.path, frame=prediction.frame)


def _with_places(prediction: Prediction) -> Prediction:
    if prediction.findings is None:
        return prediction
    return replace(prediction, findings={name: _placed(prediction, name) for name in prediction.findings})
