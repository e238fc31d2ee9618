"""A label that holds still from frame to frame, and is never surer than the frames behind it."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..errors import SettingError
from ..images import Channels, Crop, Source
from ..model.cascade import margin
from ..model.heads import Head
from ..model.manifest import PRESENT
from .classifier import Classifier
from .prediction import Finding, Prediction, Status
from .votes import Vote, overall_status, votes_of

WINDOW = 0.5  # seconds

# Of the window's frames, the share that must be "ok" with the label for the steadied label to be "ok".
_AGREEMENT = 2 / 3


@dataclass(frozen=True)
class Steady:
    """The steadied answer after one frame. Act on `label` only when `status` is "ok".

    A model of findings fills `findings` in place of `label` and `confidence`, and each is steadied alone.
    """

    status: Status
    label: str | None
    confidence: float | None
    prediction: Prediction  # for that frame alone
    findings: dict[str, Finding] | None = field(default=None, hash=False)


class Steadier:
    """Steadies the label of one camera over the last `window` seconds. Use it from one thread at a time."""

    def __init__(self, classifier: Classifier, window: float = WINDOW) -> None:
        if not 0 <= window < math.inf:
            raise SettingError(f"window must be 0 or more seconds, not {window}")
        self._classifier = classifier
        self._window = window
        self._recent: deque[tuple[float, list[Vote]]] = deque()  # an unfamiliar frame has no votes
        self._held: list[Vote] = []  # the steadied answer for each head, as of the last familiar frame

    def push(
        self,
        frame: Source,
        time: float,
        *,
        channels: Channels | None = None,
        bits: int | None = None,
        crop: Crop | None = None,
        heatmap: bool = False,
    ) -> Steady:
        """Classify a frame as `Classifier.predict` does. `time` is when it was taken, in seconds."""
        prediction = self._classifier.predict(frame, channels=channels, bits=bits, crop=crop, heatmap=heatmap)
        return self.add(prediction, time)

    def add(self, prediction: Prediction, time: float) -> Steady:
        """`push` for a frame that is already classified."""
        if not math.isfinite(time):
            raise SettingError(f"time must be a number of seconds, not {time}")
        # A clock that goes back or stands still says nothing of how old the earlier frames are.
        if self._recent and time <= self._recent[-1][0]:
            self.reset()
        while self._recent and time - self._recent[0][0] >= self._window:
            self._recent.popleft()
        heads = self._classifier.heads
        newest = votes_of(prediction, heads)
        self._recent.append((time, newest))

        familiar = [votes for _, votes in self._recent if votes]
        if not familiar:
            return Steady(prediction.status, None, None, prediction)
        if newest:
            by_head = zip(heads, zip(*familiar, strict=True), strict=True)
            self._held = [_steadied(head, votes, len(self._recent)) for head, votes in by_head]
        else:
            self._held = [vote._replace(sure=False) for vote in self._held]
        return self._report(prediction)

    def reset(self) -> None:
        """Forget every frame so far, as for the next ear or patient."""
        self._recent.clear()

    def _report(self, prediction: Prediction) -> Steady:
        classes = self._classifier.classes
        if self._classifier.heads[0].name is None:
            (vote,) = self._held
            return Steady(_status(vote), classes[vote.answer], vote.probabilities[vote.answer], prediction)
        findings = {}
        for name, vote in zip(classes, self._held, strict=True):
            present = vote.answer == PRESENT
            confidence = vote.probabilities[vote.answer]
            findings[name] = Finding(_status(vote), present, confidence if present else 1 - confidence)
        return Steady(overall_status(findings.values()), None, None, prediction, findings)


def _steadied(head: Head, votes: Sequence[Vote], frames: int) -> Vote:
    """From the votes of a window of `frames` frames. The last vote is the newest frame's."""
    mean = np.mean([vote.probabilities for vote in votes], axis=0)
    answer = int(mean.argmax())
    agree = [vote.sure and vote.answer == answer for vote in votes]
    # The mean lags behind a change of scene, so the newest frame has a veto.
    sure = agree[-1] and sum(agree) >= _AGREEMENT * frames and margin(mean) >= head.uncertain_below
    return Vote(answer, bool(sure), np.minimum(mean, votes[-1].probabilities).tolist())


def _status(vote: Vote) -> Status:
    return "ok" if vote.sure else "uncertain"
