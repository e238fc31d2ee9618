"""Lay heatmaps over their original images, as pixels or as files."""

import os
import tempfile
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import cv2

from ..errors import OutputError, writing
from ..images import Pixels, ReadOptions, Source, decode
from ..images.finder import OVERLAY_SUFFIX
from ..inference.heatmaps import Heatmap, overlay
from ..model import sha256

_NAME_BYTES = 150
_LONGEST_NAME = 48


def overlay_of(
    source: Source, heatmap: Heatmap, read: ReadOptions, frame: int | None = None, size: int | None = None
) -> Pixels:
    """An RGB picture of `source`, as `read` shows it to the model but at full size, under the heatmap.

    `frame` is the prediction's, for a file of several frames. `size` reduces the picture, as for `decode`.
    """
    return overlay(decode(source, size=size, options=read).pixels, heatmap)


def jpeg_of(picture: Pixels) -> bytes:
    """An RGB picture as the content of a JPEG file."""
    bgr = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


def drawable_names(classes: Sequence[str]) -> dict[str, str]:
    """A different ASCII name for each class: OpenCV 4 draws every other letter as a question mark."""
    names = {}
    for place, name in enumerate(classes, start=1):
        plain = "".join(
            c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c)
        ).strip()
        fits = plain.isascii() and plain.isprintable() and 0 < len(plain) <= _LONGEST_NAME
        names[name] = plain if fits else f"class {place}"
    if len(set(names.values())) < len(classes):
        return {name: f"class {place}" for place, name in enumerate(classes, start=1)}
    return names


def prepare_folder(folder: Path, may_replace: bool) -> None:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    if not may_replace and any(folder.glob(f"*{OVERLAY_SUFFIX}")):
        raise OutputError(f"{folder}: already holds heatmaps; name another folder, or pass `overwrite=`")


def write_overlay(path: str, heatmap: Heatmap, folder: Path, read: ReadOptions) -> str:
    """The new file: the image's name, then a hash of its path, so that equal names do not clash."""
    source = Path(path)
    stem = os.fsencode(source.stem)[:_NAME_BYTES].decode(errors="ignore").lstrip(".")
    target = folder / f"{stem}-{sha256(os.fsencode(source.absolute()))[:12]}{OVERLAY_SUFFIX}"
    content = jpeg_of(overlay_of(path, heatmap, read))
    with writing(target):
        target.write_bytes(content)
    return str(target)
