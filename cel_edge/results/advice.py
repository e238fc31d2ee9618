"""What a run says of its images as a whole: that they have drifted, or that most are unfamiliar."""

from ..inference.classifier import Classifier
from ..inference.drift import DriftMonitor
from ..inference.prediction import Prediction
from ..progress import Progress

# Images of another kind lie beyond this distance, as radiographs do for a model of ears. Tuning would only
# teach the model to answer them.
_ANOTHER_KIND = 1.3
_WIDE = 1.5  # a picture's width over its height
_CALM = 1000  # images without drift, after which a new drift is worth another note


class Advice:
    def __init__(self, classifier: Classifier, progress: Progress) -> None:
        self._progress = progress
        self._drift = DriftMonitor(classifier)
        self._calm = _CALM
        self._read = 0
        self._unfamiliar = 0
        self._near = 0  # of the unfamiliar
        self.example: Prediction | None = None  # the first of the unfamiliar

    def add(self, prediction: Prediction) -> None:
        """Notes a drift as soon as it shows, since some runs never end."""
        if prediction.status == "error":
            return
        self._read += 1
        if prediction.status == "unfamiliar":
            self._unfamiliar += 1
            self.example = self.example or prediction
            if prediction.reason != "foreign" and (prediction.distance or 0) <= _ANOTHER_KIND:
                self._near += 1
        self._drift.add(prediction)
        if not self._drift.drifted:
            self._calm += 1
            return
        if self._calm >= _CALM:
            self._progress.note(f"Drift: {self._drift.message}")
        self._calm = 0

    @property
    def mostly_unfamiliar(self) -> bool:
        return 2 * self._unfamiliar > self._read

    def on_unfamiliar(self, uncropped_shape: tuple[int, ...] | None) -> None:
        """Note the next step. `uncropped_shape` is an unfamiliar picture's, unless a crop was in use."""
        start = "Most of these images are unlike the model's training images."
        if uncropped_shape and uncropped_shape[1] >= _WIDE * uncropped_shape[0]:
            step = "They are wide frames: if the subject fills only a part of each, cut it out with `crop=`."
        elif 2 * self._near > self._unfamiliar:
            step = "If they are of the right kind, adapt the model to them with `cel-edge tune`."
        else:
            step = "They may be of another kind altogether, so check that this is the right model for them."
        self._progress.note(f"{start} {step}")
