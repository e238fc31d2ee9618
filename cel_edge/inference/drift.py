"""Whether a run of images has moved away from the model's own as a whole. It changes no image's status."""

import math
import statistics
import threading
from collections import deque

from .classifier import Classifier
from .prediction import Prediction

WINDOW = 50  # images

_LEAST_IMAGES = 5
# In standard deviations of one image's log distance.
_HARMLESS_SHIFT = 0.75  # another week at the same site moves the mean this much
_MOST_COUNTED = 4.0  # so that one blank frame is no drift
_STANDARD_ERRORS = 3.0


class DriftMonitor:
    """Watches the last 50 predictions of one classifier. It is safe to share between threads."""

    message = (
        "These images are, as a whole, unlike those that the model was fitted on, so the promise of `ok` "
        "may not hold for them. Check the device and the patients, and evaluate the model on labelled ones."
    )

    def __init__(self, classifier: Classifier) -> None:
        self._checks = classifier.model.manifest.checks
        self._odd: deque[bool] = deque(maxlen=WINDOW)
        self._shifts: deque[float] = deque(maxlen=WINDOW)
        self._lock = threading.Lock()

    def add(self, prediction: Prediction) -> None:
        if prediction.distance is None:
            return
        shift = 0.0
        if self._checks:
            ratio = max(prediction.distance, 1e-6) / self._checks.usual_distance
            shift = min(math.log(ratio) / self._checks.spread, _MOST_COUNTED)
        with self._lock:
            self._odd.append(
                prediction.status == "unfamiliar" or prediction.reason in ("near_foreign", "grey")
            )
            self._shifts.append(shift)

    @property
    def drifted(self) -> bool:
        """Whether most of the recent images failed a check, or they lie clearly farther out than usual."""
        with self._lock:
            count = len(self._shifts)
            if count < _LEAST_IMAGES:
                return False
            farther = statistics.fmean(self._shifts) > _HARMLESS_SHIFT + _STANDARD_ERRORS / math.sqrt(count)
            return farther or sum(self._odd) > count / 2
