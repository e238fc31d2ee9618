"""The notes with which a run ends: what it left out, and what to try next."""

from contextlib import suppress
from pathlib import Path

from ..errors import ImageError
from ..images import ReadOptions
from ..inference.classifier import Classifier
from ..inference.prediction import Prediction
from ..progress import Progress
from ..results.advice import Advice
from ..results.overlays import picture_of
from ..text import counted
from .units import Units

_VIDEOS = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".flv", ".mpg", ".mpeg", ".mts", ".3gp")
_GLANCE = 32  # pixels that are enough to tell a picture's shape


class Hints:
    def __init__(self, classifier: Classifier, read: ReadOptions, progress: Progress) -> None:
        self._advice = Advice(classifier, progress)
        self._read = read
        self._progress = progress
        self._video_noted = False

    def add(self, prediction: Prediction) -> None:
        self._advice.add(prediction)
        if prediction.status == "error" and not self._video_noted:
            path = prediction.best or prediction.path or ""
            if Path(path).suffix.lower() in _VIDEOS:
                self._video_noted = True
                self._progress.note(f"{path} seems to be a video; classify it with `cel-edge stream`")

    def finish(self, found: Units) -> None:
        if found.passed_over:
            self._progress.note(f"Passed over {found.passed_over:,} hidden or non-image files")
        if found.without_study:
            count = counted(found.without_study, "file")
            self._progress.note(f"No DICOM study was found in {count}, so each has a row of its own")
        if self._advice.mostly_unfamiliar:
            self._advice.on_unfamiliar(self._uncropped_shape())

    def _uncropped_shape(self) -> tuple[int, ...] | None:
        example = self._advice.example
        if example and (path := example.best or example.path) and self._read.crop in (None, "none"):
            with suppress(ImageError):
                return picture_of(path, self._read, example.frame, _GLANCE).shape
        return None
