"""Decode JPEG streams, in files and inside DICOM, and make sure that none has lost its end."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType

import cv2
import numpy as np

from ..errors import ImageError, needs_extra
from .depth import to_eight_bits
from .files import Content
from .geometry import Region, extract
from .headers import JPEG_LOSSLESS, JPEG_LOSSY, JPEG_LS, JPEG_SEQUENTIAL, JpegHeader, jpeg_header
from .memory import room_for
from .metadata import changes_colours, orientation_of
from .opencv import imdecode
from .picture import Picture, Pixels, Samples
from .request import Request

# Flags at each scale: in colour, and luma only.
_FLAGS = {
    1: (cv2.IMREAD_COLOR, cv2.IMREAD_GRAYSCALE),
    2: (cv2.IMREAD_REDUCED_COLOR_2, cv2.IMREAD_REDUCED_GRAYSCALE_2),
    4: (cv2.IMREAD_REDUCED_COLOR_4, cv2.IMREAD_REDUCED_GRAYSCALE_4),
    8: (cv2.IMREAD_REDUCED_COLOR_8, cv2.IMREAD_REDUCED_GRAYSCALE_8),
}
_FILLER_BYTES = 4096  # More than libjpeg reads ahead.
_OWN_ZEROS = 4  # The zero bytes with which a whole stream may happen to end.


def read_jpeg(content: Content, request: Request) -> Iterator[Picture]:
    header = content.parse(jpeg_header)
    orientation = orientation_of(header.exif)
    with room_for(content.length + header.width * header.height * header.channels):
        if header.ordinary:
            grey = header.channels == 1 or (request.grey and not changes_colours(header.profile))
            region = request.region(header.width, header.height, orientation)
            pixels = decode_ordinary(content.whole(), header, region, grey, orientation)
            pixels = request.recolour(pixels, "bgr", header.profile)
        else:
            bits = header.bits if header.bits < 16 else request.options.bits
            pixels = to_eight_bits(decode_medical(content.whole(), header), bits)
            pixels = request.finish(pixels, "rgb", orientation, header.profile)
    yield Picture(pixels)


def decode_ordinary(
    data: bytes, header: JpegHeader, region: Region, grey: bool, orientation: int = 1
) -> Pixels:
    """A region of an 8-bit lossy JPEG in grey or BGR, reduced while it is decoded, and upright."""
    # libjpeg's boxes start at the stored corner. Where ours do not, it does only part of the reduction.
    scale = math.gcd(region.factor, region.x, region.y)
    flags = _FLAGS[scale][grey] | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = _whole(partial(imdecode, flags=flags), data, header)
    return extract(pixels, Region(*[value // scale for value in region]), orientation)


def decode_medical(data: bytes, header: JpegHeader) -> Samples:
    """The values of a 12-bit or lossless JPEG or of JPEG-LS. Lossless colour comes as it is stored."""
    if header.channels not in (1, 3) or header.coding not in (*JPEG_LOSSY, JPEG_LOSSLESS, JPEG_LS):
        raise ImageError(
            "this kind of JPEG is not supported; export the image without compression", "unsupported"
        )
    if header.coding == JPEG_LS:
        ended = data if header.end else data + b"\xff\xd9"
        values: Samples = medical_codecs("JPEG-LS").jpegls_decode(ended)
        if values.ndim == 3 and values.shape != (header.height, header.width, 3):
            return np.moveaxis(values, 0, -1)  # Older versions give planes that are stored apart as they are.
        return values
    decode = medical_codecs("12-bit or lossless JPEG").jpeg8_decode
    if header.coding == JPEG_LOSSLESS and header.channels == 3:
        decode = partial(decode, colorspace="RGB", outcolorspace="RGB")
    return _whole(decode, data, header)


def medical_codecs(compression: str) -> ModuleType:
    try:
        import imagecodecs
    except ImportError:
        raise ImageError(needs_extra(compression, "dicom"), "missing_extra") from None
    return imagecodecs


def _whole(decode: Callable[[bytes], Samples], data: bytes, header: JpegHeader) -> Samples:
    """libjpeg fills the blocks that have no data with mid-grey, and does not fail.

    A stream has all its blocks if bytes that are put after its data make no difference. That takes a second
    decoding, so it is tried only where the end marker is missing or the last row is mid-grey.
    """
    one_pass = header.coding in JPEG_SEQUENTIAL or header.coding == JPEG_LOSSLESS
    if header.end is None:
        if not one_pass:
            raise ValueError("whole passes may be missing")
        data = _without_fill(data)
        values = decode(data + bytes(_FILLER_BYTES))
    else:
        values = decode(data)
        fill = 1 << (header.bits - 1)
        if not (one_pass and values.item(-1) == fill and (values[-1] == fill).all()):
            return values
        data = data[: header.end]  # Cameras that lose data still write an end marker.
    if not np.array_equal(values, decode(data + b"\x55" * _FILLER_BYTES)):
        raise ValueError("blocks are missing")
    return values


def _without_fill(data: bytes) -> bytes:
    """A copy that stopped halfway may have its full length, in zeros that would decode as blocks."""
    written = len(data.rstrip(b"\0"))
    return data[: written + _OWN_ZEROS].rstrip(b"\xff")
