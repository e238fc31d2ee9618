"""Read the headers of JPEG and PNG, and refuse a file before it is decoded.

Pillow reads all other headers. These two are walked here because importing it would delay every start, and
because the decoder needs places in the file, which Pillow does not give.
"""

import struct
import zlib
from typing import NamedTuple

from .formats import Encoded
from .limits import animation, check_size

JPEG_SEQUENTIAL = {0xC0, 0xC1}
JPEG_LOSSY = {*JPEG_SEQUENTIAL, 0xC2, 0xC9, 0xCA}
JPEG_LOSSLESS = 0xC3
JPEG_LS = 0xF7
_JPEG_FRAMES = {*JPEG_LOSSY, JPEG_LOSSLESS, JPEG_LS, 0xC5, 0xC6, 0xC7, 0xCB, 0xCD, 0xCE, 0xCF}
_NO_SEGMENT = {0x00, 0x01, *range(0xD0, 0xD8), 0xFF}  # Fill, and markers that have no length.
_START_OF_SCAN = 0xDA
_END_OF_IMAGE = b"\xff\xd9"

_PROFILE_BYTES = 16 << 20


class JpegHeader(NamedTuple):
    width: int
    height: int
    channels: int
    bits: int
    coding: int  # the start-of-frame marker
    subsampled: bool
    end: int | None  # where the end marker is, if there is one
    exif: bytes
    profile: bytes

    @property
    def ordinary(self) -> bool:
        """Whether OpenCV decodes it."""
        return self.coding in JPEG_LOSSY and self.bits == 8


class PngHeader(NamedTuple):
    decoded_bytes: int
    grey: bool
    exif: bytes
    profile: bytes
    skip: list[tuple[int, int]]  # ranges of bytes to keep from the decoder
    ended: bool  # whether it has its last chunk, which holds nothing


def jpeg_header(data: Encoded) -> JpegHeader:
    """The header of a JPEG or JPEG-LS stream within the limits. A malformed one raises what it may."""
    at = 2
    frame = b""
    coding = 0
    exif = b""
    profile_parts = []
    while True:
        at = data.find(b"\xff", at)  # Some cameras leave stray bytes between segments.
        marker, length = struct.unpack_from(">xBH", data, at)
        if marker in _NO_SEGMENT:
            at += 1
            continue
        if marker == _START_OF_SCAN:
            break
        start = at + 4
        at += 2 + length
        if marker in _JPEG_FRAMES and not frame:
            frame = data[start:at]
            coding = marker
        elif marker == 0xE1 and not exif and data[start : start + 4] == b"Exif":
            exif = data[start:at]
        elif marker == 0xE2 and data[start : start + 12] == b"ICC_PROFILE\0":
            profile_parts.append(data[start + 12 : at])  # its number, the number of parts, and its bytes
    if at + 2 + length >= len(data):
        raise ValueError("the scan has no data")
    bits, height, width, channels = struct.unpack_from(">BHHB", frame)
    check_size(width, height, channels * (1 if bits <= 8 else 2))
    subsampled = len(set(frame[7::3])) > 1
    # A thumbnail's end marker lies before `at`, and a phone may append anything after the real one.
    end = data.rfind(_END_OF_IMAGE, at)
    profile = b"".join(part[2:] for part in sorted(profile_parts))
    return JpegHeader(
        width, height, channels, bits, coding, subsampled, end if end > 0 else None, exif, profile
    )


def png_header(data: Encoded) -> PngHeader:
    """The header of a PNG file within the limits. A malformed one raises what it may."""
    name, width, height, bits, colour = struct.unpack_from(">4sIIBB", data, 12)
    if name != b"IHDR":
        raise ValueError("the first chunk is not the header")
    check_size(width, height)
    channels = {0: 1, 2: 3, 3: 3, 4: 4, 6: 4}[colour]  # as OpenCV decodes it
    at = 33
    exif = b""
    profile = b""
    skip = []
    while name != b"IEND":
        length, following = struct.unpack(">I4s", data[at : at + 8].ljust(8, b"\0"))
        end = at + 12 + length
        if end > len(data) or not following.isalpha():
            if name != b"IDAT" or following in (b"IDAT", b"eXIf"):
                raise ValueError("a chunk is cut off or misplaced")
            skip.append((at, len(data)))  # libpng tells whether all the pixels are there.
            break
        name = following
        if name == b"acTL" and struct.unpack_from(">I", data, at + 8)[0] > 1:
            raise animation()
        if name == b"eXIf":
            exif = data[at + 8 : end - 4]
        elif name == b"iCCP" and not profile:
            profile = data[at + 8 : end - 4]
        elif name == b"tRNS" and channels == 3:
            channels = 4
        if name not in (b"IDAT", b"IEND", b"PLTE", b"tRNS"):
            skip.append((at, end))  # libpng prints complaints about profiles and text that no pixel needs.
        at = end
    decoded_bytes = check_size(width, height, channels * (1 if bits <= 8 else 2))
    return PngHeader(decoded_bytes, colour in (0, 4), exif, _inflated_profile(profile), skip, name == b"IEND")


def _inflated_profile(chunk: bytes) -> bytes:
    """A damaged profile is no profile, as it is to a viewer."""
    if not chunk:
        return b""
    _name, _, method_and_stream = chunk.partition(b"\0")
    try:
        return zlib.decompressobj().decompress(method_and_stream[1:], _PROFILE_BYTES)
    except zlib.error:
        return b""
