"""Crop, reduce and turn upright, so that every copy of a picture ends on the same grid of pixels."""

from typing import NamedTuple, cast

import cv2
import numpy as np

from ..errors import ImageError
from .picture import Crop, Pixels, Samples

# For each EXIF orientation: whether to transpose, and then whether to mirror x and y.
_TURNS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


class Region(NamedTuple):
    """The part of an image to keep, in pixels as they are stored. Its sides are multiples of `factor`."""

    x: int
    y: int
    width: int
    height: int
    factor: int


def choose_region(width: int, height: int, orientation: int, crop: Crop | None, size: int | None) -> Region:
    """Where `crop` lies in a stored image, and the largest reduction that keeps its sides at `size`."""
    transposed, mirror_x, mirror_y = _TURNS[orientation]
    if transposed:
        width, height = height, width
    if crop is None or crop == "none":
        x, y, w, h = 0, 0, width, height
    elif crop == "square":
        w = h = min(width, height)
        x, y = (width - w) // 2, (height - h) // 2
    else:
        x, y, w, h = crop
        if x + w > width or y + h > height:
            raise ImageError(f"crop {x},{y},{w},{h} reaches outside the {width}×{height} image; change it")
    factor = 1
    while size and factor < 8 and min(w, h) >= 2 * factor * size:
        factor *= 2
    # Partial boxes are dropped at the upright picture's right and bottom, however it is stored.
    w -= w % factor
    h -= h % factor
    if mirror_x:
        x = width - x - w
    if mirror_y:
        y = height - y - h
    return Region(y, x, h, w, factor) if transposed else Region(x, y, w, h, factor)


def extract(pixels: Pixels, region: Region, orientation: int) -> Pixels:
    """The region, reduced by a box filter and upright. May be a view of `pixels`."""
    x, y, width, height, factor = region
    pixels = pixels[y : y + height, x : x + width]
    # OpenCV halves several times as fast as it reduces by 4 or 8, so the full-size pass is a halving.
    for step in (min(factor, 2), factor // 2):
        if step > 1:
            width, height = width // step, height // step
            pixels = cast(Pixels, cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA))
    transposed, mirror_x, mirror_y = _TURNS[orientation]
    if transposed:
        pixels = cast(Pixels, cv2.transpose(pixels))
    if mirror_x or mirror_y:
        pixels = cast(Pixels, cv2.flip(pixels, -1 if mirror_x and mirror_y else int(mirror_x)))
    return pixels


def reduce_values(values: Samples, region: Region) -> Samples:
    """The region of stored values of any type, reduced by a box filter."""
    if values.dtype == np.uint8:
        return extract(values, region, 1)
    x, y, width, height, factor = region
    values = values[y : y + height, x : x + width]
    if values.dtype not in (np.uint16, np.int16):
        values = values.astype(np.float32)
    while factor > 1:
        factor //= 2
        values = cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return values
