"""What a DICOM file's tags say of its pixels, and the corrections that follow from that."""

import re
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from pydicom import Dataset

from ..errors import ImageError
from .dicom_tags import UNDEFINED_LENGTH, PixelElement, number, text
from .geometry import Region
from .limits import check_size
from .picture import Samples

GREY = ("MONOCHROME1", "MONOCHROME2")
PALETTE = "PALETTE COLOR"
_ONLY_IN_JPEG = "YBR_PARTIAL_422"  # Ultrasound devices put it on ordinary JPEG streams.
NEEDS_CONVERTING = ("YBR_FULL", "YBR_FULL_422", _ONLY_IN_JPEG)
_COLOUR = ("RGB", *NEEDS_CONVERTING, "YBR_ICT", "YBR_RCT")
_SPELLINGS = {re.sub("[ _]", "", name): name for name in (*GREY, PALETTE, *_COLOUR)}


class Layout(NamedTuple):
    """What the tags say of the pixels."""

    width: int
    height: int
    channels: int
    photometric: str
    allocated: int
    stored: int
    high_bit: int
    signed: bool
    decoded_bytes: int


class StoredFrame(NamedTuple):
    """One frame, not yet decoded. Its values are H×W, or H×W×3 RGB."""

    width: int
    height: int
    depth: int
    whole: Callable[[], Samples]
    reduced: Callable[[Region], Samples | None] | None = None  # where the codec can reduce as it decodes


def read_layout(dataset: Dataset, element: PixelElement) -> Layout:
    width = int(dataset.Columns)
    height = int(dataset.Rows)
    channels = int(number(dataset, "SamplesPerPixel") or 1)
    allocated = int(dataset.BitsAllocated)
    if allocated not in (1, 8, 16, 32, 64) and element.length != UNDEFINED_LENGTH:
        raise ImageError("DICOM with packed values is not supported; export the image again", "unsupported")
    stored = min(int(number(dataset, "BitsStored") or allocated), allocated)
    high_bit = int(number(dataset, "HighBit") or stored - 1)
    photometric = photometric_of(dataset)
    known = photometric in {1: (*GREY, PALETTE), 3: _COLOUR}.get(channels, ())
    if not known or (photometric == _ONLY_IN_JPEG and element.length != UNDEFINED_LENGTH):
        raise _unsupported_colours()
    signed = number(dataset, "PixelRepresentation") == 1 and allocated > 1
    shown_channels = 3 if photometric == PALETTE else channels
    decoded_bytes = check_size(width, height, shown_channels * ((allocated + 7) // 8))
    return Layout(width, height, channels, photometric, allocated, stored, high_bit, signed, decoded_bytes)


def photometric_of(dataset: Dataset) -> str:
    """The standard's spelling of the colour space, which some writers give as `Monochrome 2`."""
    written = text(dataset, "PhotometricInterpretation").upper()
    return _SPELLINGS.get(re.sub("[ _]", "", written), written)


def stored_bits(values: Samples, stored: int, high_bit: int) -> Samples:
    """Values without the bits that are not theirs, where old devices kept overlays or left no sign."""
    allocated = 8 * values.itemsize
    if values.dtype.kind == "f" or stored >= allocated:
        return values
    if values.dtype.kind == "u" and int(values.max()) < 2**stored:
        return values
    if values.dtype.kind == "i" and -(2 ** (stored - 1)) <= values.min() <= values.max() < 2 ** (stored - 1):
        return values
    if not stored - 1 <= high_bit < allocated:
        high_bit = stored - 1
    return values << (allocated - 1 - high_bit) >> (allocated - stored)


def _unsupported_colours() -> ImageError:
    return ImageError(
        "this DICOM colour space is not supported; export the image in grey or RGB", "unsupported"
    )


def to_rgb(values: Samples, layout: Layout) -> Samples:
    if layout.photometric not in NEEDS_CONVERTING:
        return values
    fills_its_type = values.dtype == np.uint8 or (values.dtype == np.uint16 and layout.stored == 16)
    if layout.photometric == _ONLY_IN_JPEG or not fills_its_type:
        raise _unsupported_colours()
    return cv2.cvtColor(values[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
