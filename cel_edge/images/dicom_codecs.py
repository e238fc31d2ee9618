"""Decode one compressed frame of a DICOM file. No message may quote a tag value."""

import struct
from functools import partial

import cv2
import numpy as np
from pydicom import uid

from ..errors import ImageError
from . import jpeg, jpeg2000
from .dicom_layout import NEEDS_CONVERTING, Layout, StoredFrame, stored_bits, to_rgb
from .geometry import Region
from .headers import JPEG_LOSSLESS, JPEG_LS, jpeg_header
from .picture import Samples

_ADOBE_RGB_MARKER = b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0\0"


def run_length(stream: bytes, layout: Layout) -> Samples:
    """Each segment is one byte of one channel in PackBits, which pydicom would decode in Python."""
    from PIL import Image

    count, *starts = struct.unpack_from("<16I", stream)
    value_bytes = layout.allocated // 8
    if count != layout.channels * value_bytes:
        raise _disagreement("depth or channels")
    pixels = layout.width * layout.height
    planes = np.empty((pixels, count), np.uint8)
    ends = [*starts[1:count], len(stream)]
    for index in range(count):
        segment = stream[starts[index] : ends[index]]
        planes[:, index] = np.asarray(Image.frombytes("L", (pixels, 1), segment, "packbits", "L"))[0]
    kind = f"{'i' if layout.signed else 'u'}{value_bytes}"
    values = planes.view(f">{kind}").astype(kind, copy=False).reshape(layout.height, layout.width, -1)
    values = values[..., 0] if layout.channels == 1 else values
    return to_rgb(stored_bits(values, layout.stored, layout.high_bit), layout)


def jpeg_frame(stream: bytes, layout: Layout, syntax: uid.UID) -> StoredFrame:
    header = jpeg_header(stream)
    _check_stream(header.width, header.height, header.channels, layout)
    keeps_colours = header.coding in (JPEG_LOSSLESS, JPEG_LS)
    if layout.photometric == "RGB" and not keeps_colours and not header.subsampled:
        # libjpeg takes unmarked colours for YCbCr. Any marker of the stream's own overrules this one.
        stream = stream[:2] + _ADOBE_RGB_MARKER + stream[2:]
        header = jpeg_header(stream)
    depth = _depth(header.bits, layout)

    def reduced(region: Region) -> Samples:
        pixels = jpeg.decode_ordinary(stream, header, region, grey=layout.channels == 1)
        return pixels if layout.channels == 1 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)

    def whole() -> Samples:
        if header.ordinary:
            values = reduced(Region(0, 0, header.width, header.height, 1))
        else:
            values = jpeg.decode_medical(stream, header)
        if layout.signed:
            values = values.view(f"i{values.itemsize}")
        # A lossy codec overshoots the stored bits a little, which must not wrap round to black.
        exact = header.coding == JPEG_LOSSLESS or syntax == uid.JPEGLSLossless
        if exact:
            values = stored_bits(values, depth, depth - 1)
        elif layout.signed:
            values = stored_bits(values, header.bits, header.bits - 1)
        return to_rgb(values, layout) if keeps_colours else values

    can_reduce = header.ordinary and not layout.signed
    return StoredFrame(header.width, header.height, depth, whole, reduced if can_reduce else None)


def jpeg2000_frame(stream: bytes, layout: Layout) -> StoredFrame:
    header = jpeg2000.read_header(stream)
    _check_stream(header.width, header.height, header.channels, layout)
    depth = _depth(header.bits, layout)

    def whole() -> Samples:
        values = jpeg2000.decode_whole(stream)
        if header.signed and not layout.signed and values.min() < 0:
            raise _disagreement("sign")  # Writers get each of the two wrong, and the pictures differ.
        if layout.signed and not header.signed:
            values = stored_bits(values.view(f"i{values.itemsize}"), depth, depth - 1)
        return values if header.transformed else to_rgb(values, layout)

    can_reduce = header.signed == layout.signed and (
        header.transformed or layout.photometric not in NEEDS_CONVERTING
    )
    reduced = partial(jpeg2000.decode_reduced, stream, header) if can_reduce else None
    return StoredFrame(header.width, header.height, depth, whole, reduced)


def _depth(stream_bits: int, layout: Layout) -> int:
    """A stream may leave its top bits unused. But tags that have no room for it are wrong."""
    return stream_bits if stream_bits > layout.allocated else min(layout.stored, stream_bits)


def _check_stream(width: int, height: int, channels: int, layout: Layout) -> None:
    """Some writers swap the rows and columns in the tags. Any other size may be another image's."""
    if sorted((width, height)) != sorted((layout.width, layout.height)):
        raise _disagreement("size")
    if channels != layout.channels:
        raise _disagreement("channels")


def _disagreement(subject: str) -> ImageError:
    return ImageError(
        f"the DICOM file's tags and its compressed stream disagree about the pixels' {subject}; "
        "export the image again without compression",
        "damaged",
    )
