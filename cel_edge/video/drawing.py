"""Draw the steadied label and the heatmap on a frame."""

from collections.abc import Mapping

import cv2

from ..images import Crop, Pixels
from ..images.geometry import choose_region
from ..inference.heatmaps import overlay
from ..inference.steadier import Steady

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_WHITE, _AMBER = (255, 255, 255), (0, 190, 255)  # BGR


def caption(steady: Steady, names: Mapping[str, str]) -> str:
    if steady.label is None:
        return steady.status
    if steady.status != "ok":
        return f"{steady.status} ({names[steady.label]}?)"
    return f"{names[steady.label]} {steady.confidence:.2f}"


def draw(pixels: Pixels, steady: Steady, names: Mapping[str, str], crop: Crop | None) -> None:
    """Draw on H×W×3 BGR `pixels`, in place."""
    height, width = pixels.shape[:2]
    own = steady.prediction
    # The map is evidence for the frame's own label, and would mislead under any other.
    if own.heatmap is not None and own.status != "unfamiliar" and own.label == steady.label:
        x, y, w, h, _ = choose_region(width, height, 1, crop, None)
        part = pixels[y : y + h, x : x + w]
        rgb = overlay(cv2.cvtColor(part, cv2.COLOR_BGR2RGB).astype("uint8", copy=False), own.heatmap)
        part[:] = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)

    text, pad = caption(steady, names), max(2, height // 90)
    (unit_width, unit_height), _ = cv2.getTextSize(text, _FONT, 1, 2)
    scale = max(0.1, min(max(10, height / 30) / unit_height, (width - 2 * pad) / unit_width))
    thickness = max(1, round(1.5 * scale))
    (text_width, text_height), below = cv2.getTextSize(text, _FONT, scale, thickness)
    pixels[: text_height + below + 2 * pad, : text_width + 2 * pad] = 0
    colour = _WHITE if steady.status == "ok" else _AMBER
    cv2.putText(pixels, text, (pad, pad + text_height), _FONT, scale, colour, thickness, cv2.LINE_AA)
