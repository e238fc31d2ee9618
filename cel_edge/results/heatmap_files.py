"""Write a prediction's heatmaps over their original images, as files in one folder."""

import os
import re
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import cv2

from ..errors import ImageError, OutputError, writing
from ..images import Pixels, ReadOptions
from ..images.finder import OVERLAY_SUFFIX
from ..inference.heatmaps import Heatmap, overlay
from ..inference.prediction import Prediction
from ..model import sha256
from .overlays import jpeg_of, picture_of

# With the rest of a name, these stay under the 255 bytes that file systems allow.
_STEM_BYTES = 150
_FINDING_BYTES = 50
_REDUCED_TO = 2048  # pixels. A picture with both sides over twice this is reduced, to spare memory.


def prepare_folder(folder: Path, may_replace: bool) -> None:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    if not may_replace and any(folder.glob(f"*{OVERLAY_SUFFIX}")):
        raise OutputError(
            f"{folder}: already holds heatmaps; name another folder, or pass `overwrite=`", "exists"
        )


def write_heatmaps(prediction: Prediction, row: dict[str, Any], folder: Path, read: ReadOptions) -> None:
    """Write the files, and name them in the prediction's `row`. Raises ImageError if an image has gone."""

    @cache  # all of a frame's findings lie over one picture
    def picture(path: str, frame: int | None) -> Pixels:
        return picture_of(path, read, frame, _REDUCED_TO)

    def write(heatmap: Heatmap | None, path: str | None, frame: int | None, ending: str) -> str | None:
        if heatmap is None or path is None:
            return None
        target = folder / f"{_name(path, frame)}{ending}{OVERLAY_SUFFIX}"
        try:
            content = jpeg_of(overlay(picture(path, frame), heatmap))
        except (MemoryError, cv2.error):
            raise ImageError("the image is too large to draw a heatmap on; crop it", "too_large") from None
        with writing(target):
            target.write_bytes(content)
        return str(target)

    if prediction.findings is None:
        row["heatmap"] = write(prediction.heatmap, prediction.best or prediction.path, prediction.frame, "")
        return
    row["heatmap"] = None
    for number, (name, finding) in enumerate(prediction.findings.items(), start=1):
        shown = (
            prediction if prediction.frames is None else finding
        )  # in an exam, each has its own best frame
        plain = _shortened(re.sub(r"\W", "_", name), _FINDING_BYTES)
        file = write(finding.heatmap, shown.path, shown.frame, f"-{number}-{plain}")
        row["findings"][name]["heatmap"] = file
        if finding.heatmap is prediction.heatmap:
            row["heatmap"] = file


def _name(path: str, frame: int | None) -> str:
    """The image's name, then a hash of its path, so that equal names do not clash."""
    source = Path(path)
    stem = _shortened(source.stem, _STEM_BYTES).lstrip(".")
    name = f"{stem}-{sha256(os.fsencode(source.absolute()))[:12]}"
    return name if frame is None else f"{name}-frame{frame}"


def _shortened(text: str, most_bytes: int) -> str:
    return text.encode(errors="ignore")[:most_bytes].decode(errors="ignore")
