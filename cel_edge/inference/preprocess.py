"""From a decoded picture to a member's input. Training and inference both use this."""

import math
from collections.abc import Callable
from typing import Any, cast

import cv2
import numpy as np

from ..arrays import Floats
from ..images import Pixels
from ..model.manifest import PixelInput

# Each filter's weight at a distance, and the distance that it reaches.
_FILTERS: dict[str, tuple[Callable[[Floats], Floats], int]] = {
    "bilinear": (lambda x: np.maximum(1 - x, 0), 1),
    "bicubic": (
        lambda x: np.where(x < 1, (1.5 * x - 2.5) * x**2 + 1, (x < 2) * (1 - x) * (x - 2) ** 2 / 2),
        2,
    ),
}


def preprocess(pixels: Pixels, spec: PixelInput) -> Pixels:
    """Turn H×W grey or H×W×3 RGB pixels into size×size×channels."""
    resized: Any = _by_area(pixels, spec) if spec.interpolation == "area" else _as_pillow(pixels, spec)
    if (resized.ndim == 3) != (spec.channels == 3):
        resized = cv2.cvtColor(resized, cv2.COLOR_GRAY2RGB if spec.channels == 3 else cv2.COLOR_RGB2GRAY)
    return np.asarray(resized, np.uint8).reshape(spec.size, spec.size, spec.channels)


def _by_area(pixels: Pixels, spec: PixelInput) -> Pixels:
    whole = (min(pixels.shape[:2]),) * 2 if spec.fit == "crop" else pixels.shape[:2]
    height, width = (math.ceil(side * spec.crop_pct) for side in whole)
    top, left, size = (pixels.shape[0] - height) // 2, (pixels.shape[1] - width) // 2, spec.size
    resized: Any = pixels[top : top + height, left : left + width]
    # INTER_AREA averages only when no side grows, so shrinking and enlarging are separate steps.
    if max(height, width) > size:
        resized = cv2.resize(resized, (min(width, size), min(height, size)), interpolation=cv2.INTER_AREA)
    if min(height, width) < size:
        resized = cv2.resize(resized, (size, size), interpolation=cv2.INTER_LINEAR)
    return cast(Pixels, resized)


def _as_pillow(pixels: Pixels, spec: PixelInput) -> Pixels:
    """torchvision's Resize and CenterCrop. OpenCV's filters differ enough to change a network's labels."""
    shorter, (kernel, reach) = min(pixels.shape[:2]), _FILTERS[spec.interpolation]
    for _ in ("across", "down"):
        pixels = cast(Pixels, cv2.transpose(pixels))  # whole rows are gathered far faster than columns
        length = len(pixels)
        resized = spec.resized * length // shorter if spec.fit == "crop" else spec.resized
        centres = (round((resized - spec.size) / 2) + np.arange(spec.size) + 0.5) * length / resized
        spread = max(length / resized, 1)  # a filter widens as it shrinks, so that nothing aliases
        taps = (
            np.floor(centres - reach * spread + 0.5) + np.arange(math.ceil(2 * reach * spread))[:, None]
        ).astype(np.intp)
        weights = kernel(np.abs(taps + 0.5 - centres) / spread) * ((taps >= 0) & (taps < length))
        weights = (weights / weights.sum(axis=0)).astype(np.float32)
        rows = pixels.reshape(length, -1)
        total = np.full((spec.size, rows.shape[1]), 0.5, np.float32)
        for tap, weight in zip(taps, weights, strict=True):
            total += rows.take(tap, axis=0, mode="clip") * weight[:, None]
        pixels = total.clip(0, 255).astype(np.uint8).reshape(spec.size, *pixels.shape[1:])
    return pixels
