"""Decode a JPEG 2000 stream, at a fraction of its size where that is enough.

Pillow can leave out the finest wavelet levels, which hold nearly all of the work. imagecodecs decodes a
whole picture, since it keeps the values as they are and lets other threads run meanwhile.
"""

import io
import struct
from typing import NamedTuple

import cv2
import numpy as np

from .geometry import Region
from .jpeg import medical_codecs
from .limits import check_size
from .picture import Samples

_START = b"\xff\x4f\xff\x51"
_CODING_STYLE = 0xFF52
# The lossless wavelet rounds upwards, by half a value at each level where there is noise, and less elsewhere.
_ROUNDING_PER_LEVEL = 0.42


class Header(NamedTuple):
    start: int  # of the code stream. Some writers leave it in the boxes of a .jp2 file.
    width: int
    height: int
    channels: int
    bits: int
    signed: bool
    transformed: bool  # whether the codec turns the colours back into RGB
    levels: int  # how many times it can be halved while it is decoded
    reversible: bool  # whether its wavelet is the lossless one


def read_header(stream: bytes) -> Header:
    """Pillow's header has neither the depth nor the levels."""
    start = stream.index(_START)
    right, bottom, left, top, channels, depth = struct.unpack_from(">4I16xHB", stream, start + 8)
    bits = depth % 128 + 1
    check_size(right - left, bottom - top, channels * ((bits + 7) // 8))
    at = start + 2
    while True:
        marker, length = struct.unpack_from(">HH", stream, at)
        if marker == _CODING_STYLE:
            break
        at += 2 + length
    transformed, levels, wavelet = struct.unpack_from(">BB3xB", stream, at + 8)
    if left or top:
        levels = 0  # Its reduced grid does not start at its corner.
    return Header(
        start, right - left, bottom - top, channels, bits, depth >= 128, transformed > 0, levels, wavelet == 1
    )


def decode_whole(stream: bytes) -> Samples:
    values: Samples = medical_codecs("JPEG 2000").jpeg2k_decode(stream[stream.index(_START) :], planar=False)
    return values


def decode_reduced(stream: bytes, header: Header, region: Region) -> Samples | None:
    """The values of `region`, close to a box filter's. None if the stream must be decoded whole."""
    medical_codecs("JPEG 2000")  # Whether a file can be read must not depend on the model's size.
    levels = min(region.factor.bit_length() - 1, header.levels)
    held_bits = 16 if header.channels == 1 and header.bits > 8 else 8
    if levels == 0 or header.bits > held_bits:
        return None
    from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

    scale = 1 << levels
    try:
        image = Jpeg2KImageFile(io.BytesIO(stream[header.start :]))
        # Pillow rounds the reduced size to the nearest pixel, and fails where OpenJPEG has rounded it up.
        image._size = (header.width + -header.width % scale, header.height + -header.height % scale)
        image.reduce = levels
        values = np.asarray(image).astype(np.float32)
    except (OSError, SyntaxError, ValueError):  # A tile may have fewer levels than the header says.
        return None
    # Pillow shifts values to the top of their bytes, and adds half of the range to signed ones.
    values /= 2 ** (held_bits - header.bits)
    if header.signed:
        values -= 2 ** (header.bits - 1)
    if header.reversible:
        values -= _ROUNDING_PER_LEVEL * levels
    return _on_the_grid_of_boxes(values, scale, region)


def _on_the_grid_of_boxes(values: Samples, scale: int, region: Region) -> Samples:
    """A wavelet's samples lie on every `scale`th pixel, and so at the corners of the boxes."""
    x, y = ((corner + (scale - 1) / 2) / scale for corner in (region.x, region.y))
    values = cv2.warpAffine(
        values,
        np.array([[1, 0, x], [0, 1, y]]),
        (region.width // scale, region.height // scale),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    if scale == region.factor:
        return values
    size = (region.width // region.factor, region.height // region.factor)
    return cv2.resize(values, size, interpolation=cv2.INTER_AREA)
