"""Read the pages of a TIFF file: with Pillow, and with OpenCV where Pillow would lose bits."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from PIL import TiffImagePlugin as tags

from ..errors import ImageError
from .depth import Span, colours_of, flatten, measure
from .files import Content
from .limits import check_length
from .memory import room_for
from .picture import Channels, Picture, Samples
from .pillow import samples_of
from .request import Frames, Request
from .tiff_pages import PACKED_DEPTHS, Page, list_pages


class _Decoded(NamedTuple):
    samples: Samples
    channels: Channels
    premultiplied: bool


def read_tiff(content: Content, request: Request) -> Frames:
    def find_pages() -> list[Page]:
        return list(list_pages(content))

    pages = content.remembered("pages", find_pages) if request.start else find_pages()
    if len(pages) == 1:
        check_length(content.length)
    return Frames(len(pages), _pictures(content, pages, request))


def _pictures(content: Content, pages: list[Page], request: Request) -> Iterator[Picture]:
    image = _open(content)
    span = None
    if len(pages) > 1 and not request.options.bits:
        find_span = partial(_measure_file, content, image, pages)
        span = content.remembered("span", find_span) if request.start else find_span()
    for index, page in enumerate(pages[request.start :], request.start):
        bits = span.bits if span else request.options.bits
        if page.bits in PACKED_DEPTHS:
            bits = 16  # These state their depth, and arrive shifted up.
        with room_for(page.decoded_bytes):
            samples, channels, premultiplied = _decode(content, image, page)
            if samples.dtype.kind == "f":
                bits = request.options.bits
            pixels = flatten(samples, bits, premultiplied)
            del samples
            if page.inverted:
                pixels = ~pixels
            wanted = request._replace(grey=True) if page.grey else request
            pixels = wanted.finish(pixels, channels, profile=page.profile)  # It is upright already.
        yield Picture(pixels, frame=index if len(pages) > 1 else None)


def _measure_file(content: Content, image: tags.TiffImageFile | None, pages: list[Page]) -> Span | None:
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


def _decode(content: Content, image: tags.TiffImageFile | None, page: Page) -> _Decoded:
    if image is not None and page.pillow_reads:
        image.seek(page.number)
        return _Decoded(samples_of(image), "rgb", False)
    if not page.opencv_reads:
        raise ImageError("this TIFF's layout is not supported; convert it to PNG", "unsupported")
    encoded = np.frombuffer(content.whole(), np.uint8)
    _, (samples,) = cv2.imdecodemulti(encoded, cv2.IMREAD_UNCHANGED, None, (page.number, page.number + 1))
    return _Decoded(samples, "bgr", page.premultiplied)
