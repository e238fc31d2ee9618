"""Draw the steadied answer and the heatmap on a frame."""

from collections.abc import Mapping
from typing import NamedTuple

import cv2

from ..images import Crop, Pixels
from ..images.geometry import choose_region
from ..inference.heatmaps import Heatmap, overlay
from ..inference.steadier import Steady

_FONT = cv2.FONT_HERSHEY_SIMPLEX
# BGR
_WHITE = (255, 255, 255)
_AMBER = (0, 190, 255)


class Line(NamedTuple):
    text: str
    sure: bool


def caption(steady: Steady, names: Mapping[str, str]) -> list[Line]:
    """The label, or each finding that is present. `names` are the `drawable_names`."""
    sure = steady.status == "ok"
    if steady.findings is not None:
        lines = [] if sure else [Line(steady.status, False)]
        for name, finding in steady.findings.items():
            if finding.present and finding.status == "ok":
                lines.append(Line(f"{names[name]} {finding.probability:.2f}", True))
            elif finding.present:
                lines.append(Line(f"({names[name]}?)", False))
        return lines or [Line("no finding", True)]
    if steady.label is None:
        return [Line(steady.status, False)]
    if sure:
        return [Line(f"{names[steady.label]} {steady.confidence:.2f}", True)]
    return [Line(f"{steady.status} ({names[steady.label]}?)", False)]


def draw(pixels: Pixels, steady: Steady, names: Mapping[str, str], crop: Crop | None) -> None:
    """Draw on H×W×3 BGR `pixels`, in place."""
    heatmap = _evidence(steady)
    if heatmap is not None:
        x, y, width, height, _ = choose_region(pixels.shape[1], pixels.shape[0], 1, crop, None)
        part = pixels[y : y + height, x : x + width]
        rgb = overlay(cv2.cvtColor(part, cv2.COLOR_BGR2RGB).astype("uint8", copy=False), heatmap)
        part[:] = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    top = 0
    for line in caption(steady, names):
        top = _write(pixels, line, top)


def _evidence(steady: Steady) -> Heatmap | None:
    """A map is evidence for the frame's own answer, and would mislead under any other."""
    own = steady.prediction
    if own.status == "unfamiliar":
        return None
    if steady.findings is None or own.findings is None:
        return own.heatmap if own.label == steady.label else None
    shown = [each for name, each in own.findings.items() if each.present and steady.findings[name].present]
    return max(shown, key=lambda each: each.probability or 0.0).heatmap if shown else None


def _write(pixels: Pixels, line: Line, top: int) -> int:
    """Write on a black ground at the left edge, from row `top` down, and return the first row below it."""
    height, width = pixels.shape[:2]
    pad = max(2, height // 90)
    (unit_width, unit_height), _ = cv2.getTextSize(line.text, _FONT, 1, 2)
    scale = max(0.1, min(max(10, height / 30) / unit_height, (width - 2 * pad) / unit_width))
    thickness = max(1, round(1.5 * scale))
    (text_width, text_height), below = cv2.getTextSize(line.text, _FONT, scale, thickness)
    bottom = top + text_height + below + 2 * pad
    pixels[top:bottom, : text_width + 2 * pad] = 0
    colour = _WHITE if line.sure else _AMBER
    origin = (pad, top + pad + text_height)
    cv2.putText(pixels, line.text, origin, _FONT, scale, colour, thickness, cv2.LINE_AA)
    return bottom
