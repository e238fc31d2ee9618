"""Lay a heatmap over its original image, and give classes names that can be drawn beside it."""

import unicodedata
from collections.abc import Sequence
from contextlib import closing

import cv2

from ..errors import ImageError
from ..images import Pixels, ReadOptions, Source, frames
from ..inference.heatmaps import Heatmap, overlay

_LONGEST_NAME = 48


def overlay_of(
    source: Source, heatmap: Heatmap, read: ReadOptions, frame: int | None = None, size: int | None = None
) -> Pixels:
    """An RGB picture of `source`, as `read` shows it to the model but at full size, under the heatmap.

    `frame` is the prediction's, for a file of several frames. `size` reduces the picture, as for `decode`.
    """
    return overlay(picture_of(source, read, frame, size), heatmap)


def picture_of(source: Source, read: ReadOptions, frame: int | None, size: int | None = None) -> Pixels:
    with closing(frames(source, size=size, options=read, start=frame or 0)) as pictures:
        picture = next(pictures, None)
    if picture is None:
        raise ImageError("the file has lost frames since it was classified; try again")
    return picture.pixels


def jpeg_of(picture: Pixels) -> bytes:
    """An RGB picture as the content of a JPEG file."""
    bgr = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    encoded, content = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 90])
    if not encoded:
        raise ImageError("the image is too long for a JPEG overlay; crop it", "too_large")
    return content.tobytes()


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
