"""List the pages of a TIFF file, and tell which library reads each of them faithfully."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from PIL import TiffImagePlugin as tags
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Directory

from ..errors import ImageError
from .files import Content
from .limits import check_frames, check_size

_SUBFILE = 254
_PREVIEW = 1
_MASK = 4
_ORIENTATION = 274
_WHITE_IS_ZERO = 0
_RGB = 2
_YCBCR = 6
_UNASSOCIATED_ALPHA = 2
_UNCOMPRESSED = 1
_OLD_JPEG = 6
_NOT_IN_OPENCV = (34925, 50000, 50001)  # LZMA, Zstandard and WebP
PACKED_DEPTHS = (10, 12, 14)


class Page(NamedTuple):
    number: int  # among all the directories of the file, previews included
    decoded_bytes: int
    bits: int
    grey: bool
    inverted: bool  # decodes with white as zero
    premultiplied: bool  # OpenCV decodes it with any alpha already applied
    pillow_reads: bool
    opencv_reads: bool
    profile: bytes


def list_pages(content: Content) -> Iterator[Page]:
    head = content.head(16)
    directory = Directory(head if b"+" in head[2:4] else head[:8])
    seen: set[int] = set()
    offset = directory.next
    while offset and offset not in seen:
        number = len(seen)
        seen.add(offset)
        check_frames(len(seen))
        content.file.seek(offset)
        directory.next = -1
        directory.load(content.file)
        offset = directory.next
        if offset < 0:  # Pillow only warns of a directory that is cut off.
            raise ValueError("a directory is cut off")
        if not _first(directory, _SUBFILE, 0) & (_PREVIEW | _MASK):
            yield _page(directory, number, content.length)
        elif number == 0:
            raise ImageError(
                "the file begins with a preview, as camera raw files do; export a plain TIFF", "unsupported"
            )
    if not seen:
        raise ValueError("there is no directory")


def _page(directory: Directory, number: int, file_length: int) -> Page:
    bits = _first(directory, tags.BITSPERSAMPLE, 1)
    channels = _first(directory, tags.SAMPLESPERPIXEL, 1)
    photometric = _first(directory, tags.PHOTOMETRIC_INTERPRETATION, 1)
    compression = _first(directory, tags.COMPRESSION, _UNCOMPRESSED)
    width = int(directory[tags.IMAGEWIDTH])
    height = int(directory[tags.IMAGELENGTH])
    decoded_bytes = check_size(width, height, max(channels, 1) * max((bits + 7) // 8, 1))
    if compression not in tags.COMPRESSION_INFO:
        raise ImageError("this TIFF's compression is not supported; convert it to PNG", "unsupported")
    pillow_reads = _pillow_reads(directory, bits, channels, photometric, compression)
    # Pillow finds a cut-off uncompressed page by itself. Its byte counts, and old JPEG's, are often wrong.
    if not (pillow_reads and compression in (_UNCOMPRESSED, _OLD_JPEG)):
        _check_whole(directory, file_length)
    return Page(
        number,
        decoded_bytes,
        bits,
        grey=photometric < _RGB,
        inverted=bits > 8 and photometric == _WHITE_IS_ZERO,
        premultiplied=bits <= 8 or _first(directory, tags.EXTRASAMPLES, 0) != _UNASSOCIATED_ALPHA,
        pillow_reads=pillow_reads,
        opencv_reads=compression not in _NOT_IN_OPENCV
        and _opencv_reads(directory, bits, channels, photometric),
        profile=_profile(directory),
    )


def _pillow_reads(directory: Directory, bits: int, channels: int, photometric: int, compression: int) -> bool:
    """Pillow keeps only 8 bits of a colour, and swaps the bytes of some compressed types twice."""
    if bits <= 8:
        return not (photometric == _YCBCR and compression == _UNCOMPRESSED)
    if channels > 1 or bits in PACKED_DEPTHS:
        return False
    unsigned_16 = bits == 16 and _first(directory, tags.SAMPLEFORMAT, 1) == 1
    return unsigned_16 or directory.prefix == b"II" or compression == _UNCOMPRESSED


def _opencv_reads(directory: Directory, bits: int, channels: int, photometric: int) -> bool:
    """OpenCV scrambles the other layouts, or drops their low bits, without a word."""
    grey = photometric < _RGB
    if bits <= 8:
        mirrored_tiles = tags.TILEOFFSETS in directory and _first(directory, _ORIENTATION, 1) in (2, 3, 6, 7)
        return not mirrored_tiles and not (grey and channels > 2)
    if grey:
        return channels == 1
    return photometric == _RGB and _first(directory, tags.PLANAR_CONFIGURATION, 1) == 1


def _check_whole(directory: Directory, file_length: int) -> None:
    tiled = tags.TILEOFFSETS in directory
    offsets = directory[tags.TILEOFFSETS if tiled else tags.STRIPOFFSETS]
    counts = directory.get(tags.TILEBYTECOUNTS if tiled else tags.STRIPBYTECOUNTS, ())
    if any(offset + count > file_length for offset, count in zip(offsets, counts, strict=False)):
        raise ValueError("the pixels are cut off")


def _profile(directory: Directory) -> bytes:
    profile = directory.get(tags.ICCPROFILE)
    return _shared(profile) if isinstance(profile, bytes) else b""


@lru_cache(maxsize=1)
def _shared(profile: bytes) -> bytes:
    """One copy for all the pages, which usually repeat it."""
    return profile


def _first(directory: Directory, tag: int, default: int) -> int:
    value: Any = directory.get(tag, default)
    return int(value[0] if isinstance(value, tuple) else value)
