"""Find the picture inside uniform bars, such as a letterbox, a frame or a closed shutter."""

from typing import NamedTuple

import numpy as np

from ..images import Pixels

_TOLERANCE = 8  # levels by which a bar's pixels may differ, as JPEG makes them
_STRAY_SHARE = 0.02  # of a line's pixels, which may differ by more while it still belongs to a bar
# A bar ends in a straight edge. A round field of view, or an object on a plain ground, does not, and stays.
_EDGE_SHARE = 1 / 3
_EDGE_LINES = 3
_DEEPEST = 0.3  # of the side
_LETTERBOX = 0.12  # the same; 4:3 in a frame of 16:9 leaves bars of 0.125


class Box(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int

    def cut(self, pixels: Pixels) -> Pixels:
        return pixels[self.top : self.bottom, self.left : self.right]


class _Bar(NamedTuple):
    depth: int
    has_edge: bool


def trim_borders(pixels: Pixels) -> Pixels:
    """H×W or H×W×3 pixels without their bars. It may be a view of `pixels`."""
    return find_picture(pixels).cut(pixels)


def find_picture(pixels: Pixels) -> Box:
    height, width = pixels.shape[:2]
    whole = Box(0, height, 0, width)
    top, bottom = _opposite_bars(pixels)
    left, right = _opposite_bars(pixels[top : height - bottom].swapaxes(0, 1))
    box = Box(top, height - bottom, left, width - right)
    if box == whole or np.ptp(box.cut(pixels)[::4, ::4], axis=(0, 1)).max() <= _TOLERANCE:
        return whole  # a plain rectangle is a shape, and its size and place may be the evidence
    return box


def _opposite_bars(lines: Pixels) -> tuple[int, int]:
    """How many lines to drop from the start and from the end.

    A black bar shows no edge where the picture itself is black. It is then taken to be as deep as its twin.
    """
    first = _bar(lines)
    last = _bar(lines[::-1])
    if first.has_edge and last.has_edge:
        return first.depth, last.depth
    if first.has_edge:
        return first.depth, min(first.depth, last.depth)
    if last.has_edge:
        return min(first.depth, last.depth), last.depth
    # With no edge at all, only the wide bars that fit a picture into a frame of another shape are cut.
    depth = min(first.depth, last.depth, (len(lines) - lines.shape[1]) // 2)
    return (depth, depth) if depth >= _LETTERBOX * len(lines) else (0, 0)


def _bar(lines: Pixels) -> _Bar:
    """The uniform lines at the start of `lines`."""
    length = lines.shape[1]
    # Most pictures have no bar, which a few pixels show at almost no cost.
    probes = lines[0, :: max(1, length // 8)].reshape(-1, *lines.shape[2:] or (1,))[:, 0].tolist()
    if max(probes) - min(probes) > 2 * _TOLERANCE:
        return _Bar(0, False)

    strip = lines[: int(_DEEPEST * len(lines)) + _EDGE_LINES, :: max(1, length // 64)].astype(np.int16)
    differs = np.abs(strip - strip[0, strip.shape[1] // 2]) > _TOLERANCE
    if differs.ndim == 3:
        differs = differs.any(axis=2)
    shares = differs.mean(axis=1)
    depth = int(np.argmax(np.append(shares, 1.0) > _STRAY_SHARE))
    edges = np.flatnonzero(shares[depth : depth + _EDGE_LINES] >= _EDGE_SHARE)
    if depth == 0 or len(edges) == 0 or depth > _DEEPEST * len(lines):
        return _Bar(depth, False)
    return _Bar(depth + int(edges[0]), True)
