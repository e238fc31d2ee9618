"""Cover what a DICOM display shutter hides."""

from typing import cast

import cv2
import numpy as np
from pydicom import Dataset

from .dicom_tags import number, numbers, text
from .geometry import Region, extract
from .picture import Pixels

_EDGES = (
    "ShutterLeftVerticalEdge",
    "ShutterUpperHorizontalEdge",
    "ShutterRightVerticalEdge",
    "ShutterLowerHorizontalEdge",
)
_FAR = 1 << 17  # Beyond every picture, and within what OpenCV can draw.
_LEAST_OPENING = 0.001  # A shutter that leaves less of the frame is badly written.


def apply_shutter(pixels: Pixels, source: Dataset, width: int, height: int, region: Region) -> Pixels:
    """`pixels` are the reduced `region` of a frame of `width` and `height`."""
    shapes = text(source, "ShutterShape")
    if not shapes:
        return pixels
    visible = np.full((height, width), 255, np.uint8)
    for shape, draw in (("RECTANGULAR", _rectangle), ("CIRCULAR", _circle), ("POLYGONAL", _polygon)):
        if shape in shapes:
            opening = np.zeros_like(visible)
            draw(opening, source)
            if np.count_nonzero(opening) > _LEAST_OPENING * opening.size:
                visible &= opening
    if not visible.any():
        return pixels
    share = extract(visible, region, 1).astype(np.float32) / 255
    if pixels.ndim == 3:
        share = share[..., None]
    cover = min(max(number(source, "ShutterPresentationValue") or 0, 0), 0xFFFF) / 257
    return cast(Pixels, np.rint(pixels * share + cover * (1 - share)).astype(np.uint8))


def _places(source: Dataset, keyword: str) -> list[int]:
    """DICOM counts rows and columns from 1."""
    return [min(max(int(value) - 1, -_FAR), _FAR) for value in numbers(source, keyword)]


def _rectangle(opening: Pixels, source: Dataset) -> None:
    edges = [edge for keyword in _EDGES for edge in _places(source, keyword)]
    if len(edges) == 4:
        left, top, right, bottom = edges
        opening[max(top, 0) : max(bottom + 1, 0), max(left, 0) : max(right + 1, 0)] = 255


def _circle(opening: Pixels, source: Dataset) -> None:
    centre = _places(source, "CenterOfCircularShutter")
    radius = int(number(source, "RadiusOfCircularShutter") or 0)
    if len(centre) == 2 and 0 < radius < _FAR:
        row, column = centre
        cv2.circle(opening, (column, row), radius, (255,), cv2.FILLED)


def _polygon(opening: Pixels, source: Dataset) -> None:
    places = _places(source, "VerticesOfThePolygonalShutter")
    if len(places) >= 6 and len(places) % 2 == 0:
        rows_and_columns = np.array(places, np.int32).reshape(-1, 2)
        cv2.fillPoly(opening, [np.ascontiguousarray(rows_and_columns[:, ::-1])], (255,))
