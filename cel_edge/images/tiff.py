"""Read the pages of a TIFF file: with Pillow, and with OpenCV where Pillow would lose bits."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import TiffImagePlugin as tags

from ..errors import ImageError
from .depth import Span, colours_of, flatten, measure
from .files import Content
from .limits import check_frames, check_length, check_size
from .memory import room_for
from .picture import Channels, Picture, Samples
from .pillow import samples_of
from .request import Frames, Request

_SUBFILE = 254
_PREVIEW = 1
_MASK = 4
_ORIENTATION = 274
_WHITE_IS_ZERO = 0
_RGB = 2
_UNASSOCIATED_ALPHA = 2
_UNCOMPRESSED = 1
_OLD_JPEG = 6
_PACKED_DEPTHS = (10, 12, 14)


class _Page(NamedTuple):
    number: int  # among all the directories of the file, previews included
    decoded_bytes: int
    bits: int
    grey: bool
    inverted: bool  # decodes with white as zero
    premultiplied: bool  # OpenCV decodes it with any alpha already applied
    pillow_reads: bool
    opencv_reads: bool


class _Decoded(NamedTuple):
    samples: Samples
    channels: Channels
    premultiplied: bool
    profile: bytes


def read_tiff(content: Content, request: Request) -> Frames:
    def find_pages() -> list[_Page]:
        return list(_pages(content))

    pages = content.remembered("pages", find_pages) if request.start else find_pages()
    if len(pages) == 1:
        check_length(content.length)
    return Frames(len(pages), _pictures(content, pages, request))


def _pictures(content: Content, pages: list[_Page], request: Request) -> Iterator[Picture]:
    image = _open(content)
    span = None
    if len(pages) > 1 and not request.options.bits:
        find_span = partial(_measure_file, content, image, pages)
        span = content.remembered("span", find_span) if request.start else find_span()
    for index, page in enumerate(pages[request.start :], request.start):
        bits = span.bits if span else request.options.bits
        if page.bits in _PACKED_DEPTHS:
            bits = 16  # These state their depth, and arrive shifted up.
        with room_for(page.decoded_bytes):
            samples, channels, premultiplied, profile = _decode(content, image, page)
            if samples.dtype.kind == "f":
                bits = request.options.bits
            pixels = flatten(samples, bits, premultiplied)
            del samples
            if page.inverted:
                pixels = ~pixels
            wanted = request._replace(grey=True) if page.grey else request
            pixels = wanted.finish(pixels, channels, profile=profile)  # Both libraries turn it upright.
        yield Picture(np.require(pixels, requirements="W"), frame=index if len(pages) > 1 else None)


def _measure_file(content: Content, image: tags.TiffImageFile | None, pages: list[_Page]) -> Span | None:
    """Deep pages share one depth, or a dark page would be shown as bright as the others."""
    span = None
    for page in pages:
        if page.bits >= 16:
            with room_for(page.decoded_bytes):
                span = measure(colours_of(_decode(content, image, page).samples)).joined(span)
    return span


def _open(content: Content) -> tags.TiffImageFile | None:
    content.file.seek(0)
    try:
        return tags.TiffImageFile(content.file)
    except SyntaxError:  # Pillow has no mode for these pixels.
        return None


def _decode(content: Content, image: tags.TiffImageFile | None, page: _Page) -> _Decoded:
    profile = b""
    if image is not None:
        image.seek(page.number)
        profile = image.info.get("icc_profile") or b""
        if page.pillow_reads:
            return _Decoded(samples_of(image), "rgb", False, profile)
    if not page.opencv_reads:
        raise ImageError("this TIFF's layout of channels is not supported; convert it to PNG", "unsupported")
    encoded = np.frombuffer(content.whole(), np.uint8)
    _, (samples,) = cv2.imdecodemulti(encoded, cv2.IMREAD_UNCHANGED, None, (page.number, page.number + 1))
    return _Decoded(samples, "bgr", page.premultiplied, profile)


def _pages(content: Content) -> Iterator[_Page]:
    head = content.head(16)
    directory = tags.ImageFileDirectory_v2(head if b"+" in head[2:4] else head[:8])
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


def _page(directory: tags.ImageFileDirectory_v2, number: int, file_length: int) -> _Page:
    bits = _first(directory, tags.BITSPERSAMPLE, 1)
    channels = _first(directory, tags.SAMPLESPERPIXEL, 1)
    photometric = _first(directory, tags.PHOTOMETRIC_INTERPRETATION, 1)
    compression = _first(directory, tags.COMPRESSION, _UNCOMPRESSED)
    width = int(directory[tags.IMAGEWIDTH])
    height = int(directory[tags.IMAGELENGTH])
    decoded_bytes = check_size(width, height, max(channels, 1) * max((bits + 7) // 8, 1))
    grey = photometric < _RGB
    deep = bits > 8
    tiled = tags.TILEOFFSETS in directory
    pillow_reads = not deep or (channels == 1 and bits not in _PACKED_DEPTHS)
    # Pillow finds a cut-off uncompressed page by itself. Its byte counts, and old JPEG's, are often wrong.
    if not (pillow_reads and compression in (_UNCOMPRESSED, _OLD_JPEG)):
        offsets = directory[tags.TILEOFFSETS if tiled else tags.STRIPOFFSETS]
        counts = directory.get(tags.TILEBYTECOUNTS if tiled else tags.STRIPBYTECOUNTS, ())
        if any(offset + count > file_length for offset, count in zip(offsets, counts, strict=False)):
            raise ValueError("the pixels are cut off")
    # OpenCV scrambles the other layouts, or drops their low bits, without a word.
    if deep and grey:
        opencv_reads = channels == 1
    elif deep:
        opencv_reads = photometric == _RGB and _first(directory, tags.PLANAR_CONFIGURATION, 1) == 1
    else:
        mirrored_tiles = tiled and _first(directory, _ORIENTATION, 1) in (2, 3, 6, 7)
        opencv_reads = not mirrored_tiles and not (grey and channels > 2)
    return _Page(
        number,
        decoded_bytes,
        bits,
        grey,
        inverted=deep and photometric == _WHITE_IS_ZERO,
        premultiplied=not deep or _first(directory, tags.EXTRASAMPLES, 0) != _UNASSOCIATED_ALPHA,
        pillow_reads=pillow_reads,
        opencv_reads=opencv_reads,
    )


def _first(directory: tags.ImageFileDirectory_v2, tag: int, default: int) -> int:
    value: Any = directory.get(tag, default)
    return int(value[0] if isinstance(value, tuple) else value)
