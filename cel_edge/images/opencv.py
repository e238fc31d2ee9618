"""Decode with OpenCV, and read PNG with it."""

from collections.abc import Iterator

import cv2
import numpy as np

from .depth import flatten
from .files import Content
from .headers import png_header
from .memory import room_for
from .metadata import orientation_of
from .picture import Picture, Samples
from .request import Request

_END_OF_PNG = b"\0\0\0\0IEND\xaeB`\x82"


def imdecode(data: bytes, flags: int = cv2.IMREAD_UNCHANGED) -> Samples:
    """Grey, BGR or BGRA values."""
    samples = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if samples is None or samples.shape[2:] not in ((), (3,), (4,)):
        raise ValueError("OpenCV gives no picture")
    return samples


def read_png(content: Content, request: Request) -> Iterator[Picture]:
    header = content.parse(png_header)
    if header.grey and not request.grey:
        request = request._replace(grey=True)
    with room_for(content.length + header.decoded_bytes):
        data = _without(content.whole(), header.skip)
        pixels = flatten(imdecode(data if header.ended else data + _END_OF_PNG), request.options.bits)
        pixels = request.finish(pixels, "bgr", orientation_of(header.exif), header.profile)
    yield Picture(pixels)


def _without(data: bytes, ranges: list[tuple[int, int]]) -> bytes:
    if not ranges:
        return data
    view = memoryview(data)
    kept = []
    at = 0
    for start, end in ranges:
        kept.append(view[at:start])
        at = end
    return b"".join([*kept, view[at:]])
