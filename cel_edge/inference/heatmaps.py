"""Class activation maps: one map from those of the members that ran, and its overlay on the image."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from ..images import Pixels

Heatmap = NDArray[np.float32]

_OPACITY = 0.4


def combine(maps: Sequence[Heatmap], weights: Sequence[float], size: int) -> Heatmap:
    """The weighted sum of each member's evidence for the label, as size×size values from 0 to 1."""
    total = np.zeros((size, size), np.float32)
    for member_map, weight in zip(maps, weights, strict=True):
        total += weight * cv2.resize(_to_unit(np.maximum(member_map, 0)), (size, size))
    return _to_unit(total)


def _to_unit(values: Heatmap) -> Heatmap:
    return values / values.max() if values.any() else values


def overlay(pixels: Pixels, heatmap: Heatmap) -> Pixels:
    """An RGB picture of `pixels` (grey or RGB) under the heatmap: red is strong evidence, blue is none."""
    colours = cv2.applyColorMap(np.rint(heatmap * 255).astype(np.uint8), cv2.COLORMAP_TURBO)
    colours = cv2.resize(cv2.cvtColor(colours, cv2.COLOR_BGR2RGB), (pixels.shape[1], pixels.shape[0]))
    under = pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    return np.asarray(cv2.addWeighted(under, 1 - _OPACITY, colours, _OPACITY, 0), np.uint8)
