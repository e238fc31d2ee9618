"""A label that holds still from frame to frame, and is never surer than the frames behind it."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from ..errors import SettingError
from ..images import Channels, Crop, Source
from ..model.cascade import margin
from .classifier import Classifier
from .prediction import Prediction, Status

WINDOW = 0.5  # seconds

# Of the window's frames, the share that must be "ok" with the label for the steadied label to be "ok".
_AGREEMENT = 2 / 3


@dataclass(frozen=True)
class Steady:
    """The steadied answer after one frame. Act on `label` only when `status` is "ok"."""

    status: Status
    label: str | None
    confidence: float | None
    prediction: Prediction  # for that frame alone


class Steadier:
    """Steadies the label of one camera over the last `window` seconds. Use it from one thread at a time."""

    def __init__(self, classifier: Classifier, window: float = WINDOW) -> None:
        if not 0 <= window < math.inf:
            raise SettingError(f"window must be 0 or more seconds, not {window}")
        self._classifier, self._window = classifier, window
        self._recent: deque[tuple[float, Prediction]] = deque()
        self._label: str | None = None
        self._confidence: float | None = None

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
        self._recent.append((time, prediction))

        familiar = [chances for _, past in self._recent if (chances := self._chances(past))]
        if not familiar:
            return Steady(prediction.status, None, None, prediction)
        newest = self._chances(prediction)
        if newest is None:
            return Steady("uncertain", self._label, self._confidence, prediction)
        mean = np.mean(familiar, axis=0)
        best = int(mean.argmax())
        # The mean lags behind a change of scene, so the newest frame has a veto.
        self._label, self._confidence = self._classifier.classes[best], min(float(mean[best]), newest[best])
        agree = [past.status == "ok" and past.label == self._label for _, past in self._recent]
        sure = (
            agree[-1]
            and sum(agree) >= _AGREEMENT * len(agree)
            and margin(mean) >= self._classifier.model.manifest.uncertain_below
        )
        return Steady("ok" if sure else "uncertain", self._label, self._confidence, prediction)

    def reset(self) -> None:
        """Forget every frame so far, as for the next ear or patient."""
        self._recent.clear()

    def _chances(self, prediction: Prediction) -> list[float] | None:
        # By status, since `keep_unfamiliar` leaves probabilities on unfamiliar frames.
        if prediction.status not in ("ok", "uncertain") or prediction.probabilities is None:
            return None
        return [prediction.probabilities[name] for name in self._classifier.classes]
