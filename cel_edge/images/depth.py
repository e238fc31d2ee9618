"""Bring values of any depth to 8 bits, and take alpha out. docs/inputs.md states the rules."""

from typing import NamedTuple, cast

import cv2
import numpy as np

from ..errors import ImageError
from .picture import Pixels, Samples

_MARKER = 0xFF00  # White on a 16-bit scale, whether 255 was shifted or stretched to get there.
_STRAY_SHARE = 0.005  # Room for a marker's smoothed edges and for hot pixels.
_ROUNDING = 1e-3  # Arithmetic on floats from 0 to 1 overshoots a little.
_BEYOND_A_HOT_SPOT = np.ones((3, 3), np.uint8)


class Span(NamedTuple):
    """The values that a picture, or all the frames of a file, take."""

    low: float
    high: float
    bits: int  # their depth, if they are whole numbers from 0 to 65,535

    def joined(self, other: "Span | None") -> "Span":
        if other is None:
            return self
        return Span(min(self.low, other.low), max(self.high, other.high), max(self.bits, other.bits))


def measure(samples: Samples) -> Span:
    low = float(samples.min())
    high = float(samples.max())
    has_depth = samples.dtype.kind in "ui" and low >= 0 and high <= 0xFFFF
    return Span(low, high, infer_bits(samples) if has_depth else 16)


def to_eight_bits(samples: Samples, bits: int | None) -> Pixels:
    """Scale H×W or H×W×3 values so that the top of their depth is 255. 8-bit values stay as they are."""
    if samples.dtype == np.uint8:
        return samples
    if samples.dtype.kind not in "uif":
        raise ImageError(f"{samples.dtype.name} values are not pixels; convert them to uint8, from 0 to 255")
    if samples.dtype != np.uint16:
        low = samples.min()
        high = samples.max()
        floats = samples.dtype.kind == "f"
        if floats and low >= -_ROUNDING and high <= 1 + _ROUNDING:
            return stretch(samples, 0, 1)
        if not (low >= 0 and float(high) <= 0xFFFF and (bits or not floats)):
            raise ImageError(
                f"the range of these {samples.dtype.name} values is unclear; give uint8, uint16 or floats "
                "from 0 to 1, or state the depth of floats from 0 upwards with bits (8 for 0 to 255)"
            )
    return stretch(samples, 0, 2 ** (bits or infer_bits(samples)) - 1)


def infer_bits(samples: Samples) -> int:
    """The smallest depth that holds the picture, leaving out burned-in markers and hot pixels."""
    holds_all = max(8, int(samples.max()).bit_length())
    if holds_all > 14:
        return _without_strays(samples, 16, 8, int(np.count_nonzero(samples >= _MARKER)))
    if holds_all == 8 or _holds_a_patch(samples, 2 ** (holds_all - 1)):
        return holds_all
    solid = cv2.erode(samples.astype(np.uint16, copy=False), _BEYOND_A_HOT_SPOT)
    bits = _without_strays(samples, holds_all, max(8, int(solid.max()).bit_length()), 0)
    # Devices have even depths. An odd one means a dark picture, whose few bright pixels may well be real.
    if bits % 2 == 1 and holds_all <= max(12, bits + 1):
        return holds_all
    return bits


def _holds_a_patch(samples: Samples, level: int) -> bool:
    """A quick look at every eighth row, which settles nearly every picture: is `level` commonly reached?"""
    rows = samples[::8]
    return bool(np.count_nonzero(rows >= level) > _STRAY_SHARE * samples.size)


def _without_strays(samples: Samples, bits: int, least: int, markers: int) -> int:
    """Lower `bits` towards `least`, for as long as only markers and a few other values lie above it."""
    # Black is left out too, or a small object on a wide black ground would count as stray.
    allowed = markers + _STRAY_SHARE * (np.count_nonzero(samples) - markers)
    while bits > least and np.count_nonzero(samples >= 2 ** (bits - 1)) <= allowed:
        bits -= 1
    return bits


def stretch(samples: Samples, black: float, white: float) -> Pixels:
    """Map `black` to 0 and `white` to 255 in one pass, rounding, and clipping what lies beyond."""
    gain = 255 / (white - black)
    if samples.dtype == np.uint16 and black == 0 < gain:
        return cast(Pixels, cv2.convertScaleAbs(samples, alpha=gain))
    if samples.dtype not in (np.uint8, np.uint16, np.int16, np.float32):
        samples = samples.astype(np.float32)
    return cast(Pixels, cv2.addWeighted(samples, gain, samples, 0, -black * gain, dtype=cv2.CV_8U))


def colours_of(samples: Samples) -> Samples:
    """Grey or colour values without their alpha."""
    if samples.ndim == 2 or samples.shape[2] == 3:
        return samples
    if samples.dtype in (np.uint8, np.uint16):  # Several times as fast as numpy's strided copy.
        return cv2.cvtColor(samples, cv2.COLOR_BGRA2BGR)
    return samples[..., :3].copy()


def flatten(samples: Samples, bits: int | None, premultiplied: bool = False) -> Pixels:
    """8-bit pixels from grey, colour or colour with alpha, which is laid over black."""
    if samples.ndim == 2 or samples.shape[2] == 3:
        return to_eight_bits(samples, bits)
    colour = colours_of(samples)
    alpha = cv2.extractChannel(samples, 3) if samples.dtype in (np.uint8, np.uint16) else samples[..., 3]
    opaque = alpha.max()
    # Alpha that is the same everywhere hides nothing: it is opaque, or the padding of a 32-bit frame.
    if premultiplied or alpha.min() == opaque:
        return to_eight_bits(colour, bits)
    if not 0 < opaque < np.inf:
        raise ImageError("the fourth channel is not alpha; give only the three colour channels")
    if colour.dtype != np.uint8:
        np.copyto(colour, 0, where=(alpha <= 0)[..., None])  # What is hidden must not decide the depth.
    pixels = to_eight_bits(colour, bits)
    del colour
    weights = cv2.cvtColor(stretch(alpha, 0, float(opaque)), cv2.COLOR_GRAY2BGR)
    return cast(Pixels, cv2.multiply(pixels, weights, dst=weights, scale=1 / 255))
