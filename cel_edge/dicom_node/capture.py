"""Heatmaps as Secondary Captures, which any viewer shows. Only an `ok` answer is drawn."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import cv2
import highdicom
import numpy as np
from pydicom import Dataset

from ..images import Pixels, ReadOptions
from ..inference.heatmaps import Heatmap
from ..inference.prediction import Prediction
from ..results.overlays import overlay_of
from .objects import Author, derived_uid, encode
from .origin import MAKER, Origin

_SERIES_NUMBER = 9002
_DESCRIPTION = "Machine-made heatmap, unverified (cel-edge)"
_WARNING = "Machine-made and unverified"

# The longer side of the picture, in pixels. A heatmap is coarse, and the archive has the image itself.
_SHORTEST, _LONGEST = 512, 1024
_LINE_HEIGHT = 32
_FONT = cv2.FONT_HERSHEY_SIMPLEX


@dataclass(frozen=True)
class CaptureWriter:
    author: Author
    names: Mapping[str, str]  # for each class, a name that can be drawn
    read: ReadOptions

    def write(self, prediction: Prediction, image: Path, origin: Origin, key: str) -> list[bytes]:
        """A file for the label, or one for each finding that is present."""
        files = []
        for name, probability, heatmap, frame in _answers(prediction):
            picture = overlay_of(image, heatmap, self.read, frame, _LONGEST)
            picture = with_caption(picture, [f"{self.names[name]} ({probability:.1%})", _WARNING])
            capture = self._capture(picture, origin, derived_uid("capture", key, name), frame)
            files.append(encode(capture, origin, self.author))
        return files

    def _capture(self, picture: Pixels, origin: Origin, uid: str, frame: int | None) -> Dataset:
        capture = highdicom.sc.SCImage(
            picture,
            photometric_interpretation="RGB",
            bits_allocated=8,
            coordinate_system="PATIENT",
            patient_orientation=("L", "F"),  # highdicom insists on one; it is emptied below
            study_instance_uid=origin.study,
            series_instance_uid=self.author.series_uid(origin, "capture"),
            series_number=_SERIES_NUMBER,
            sop_instance_uid=uid,
            instance_number=origin.number,
            manufacturer=MAKER,
            series_description=_DESCRIPTION,
        )
        capture.PatientOrientation = []
        capture.Laterality = origin.laterality
        capture.ConversionType = "WSD"  # made by a workstation
        capture.BurnedInAnnotation = "YES" if origin.may_show_identity else "NO"
        source = Dataset()
        source.ReferencedSOPClassUID = origin.sop_class
        source.ReferencedSOPInstanceUID = origin.instance
        if frame is not None:
            source.ReferencedFrameNumber = frame + 1  # DICOM counts from 1
        capture.SourceImageSequence = [source]
        return capture


def _answers(prediction: Prediction) -> Iterator[tuple[str, float, Heatmap, int | None]]:
    """The name, probability, heatmap and frame of each answer to draw."""
    if prediction.status == "ok" and prediction.label is not None and prediction.heatmap is not None:
        yield prediction.label, prediction.confidence or 0.0, prediction.heatmap, prediction.frame
    for name, finding in (prediction.findings or {}).items():
        if finding.status == "ok" and finding.present and finding.heatmap is not None:
            yield name, finding.probability or 0.0, finding.heatmap, finding.frame


def with_caption(picture: Pixels, lines: list[str]) -> Pixels:
    """An RGB picture at a size for viewing, above a black band with the lines, which so hide none of it."""
    longer = max(picture.shape[:2])
    scale = min(max(longer, _SHORTEST), _LONGEST) / longer
    height, width = (max(1, round(side * scale)) for side in picture.shape[:2])
    canvas = np.zeros((height + _LINE_HEIGHT * len(lines), max(width, _SHORTEST), 3), np.uint8)
    canvas[:height, :width] = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
    margin = _LINE_HEIGHT // 4
    for place, line in enumerate(lines, start=1):
        (full_width, _), _ = cv2.getTextSize(line, _FONT, 1, 1)
        size = min(0.7, (canvas.shape[1] - 2 * margin) / full_width)
        corner = (margin, height + place * _LINE_HEIGHT - margin)
        cv2.putText(canvas, line, corner, _FONT, size, (255, 255, 255), 1, cv2.LINE_AA)
    return canvas
