"""From a decoded picture to a member's input. Training and inference both use this."""

import math
from collections.abc import Sequence
from typing import Any, cast

import cv2
import numpy as np

from ..images import Pixels
from ..model.manifest import PixelInput

# The decoder reduces a picture only if its sides are at least twice as long as the size it is asked for.
_UNREDUCED = 4096


def decoding_for(specs: Sequence[PixelInput]) -> tuple[int, bool]:
    """The size to decode a picture to, and whether in grey, so that one decoding serves all these inputs."""
    return max(map(_decoded_size, specs)), all(spec.channels == 1 for spec in specs)


def _decoded_size(spec: PixelInput) -> int:
    if spec.interpolation == "area":
        return spec.resized
    if spec.interpolation in ("bilinear", "bicubic"):
        return 2 * spec.resized  # These need more pixels to start from than a box filter would leave them.
    return _UNREDUCED  # These pick single pixels, so their networks have never seen averaged ones.


def preprocess(pixels: Pixels, spec: PixelInput) -> Pixels:
    """Turn H×W grey or H×W×3 RGB pixels into size×size×channels."""
    resized: Any
    if spec.interpolation == "area":
        resized = _by_area(_middle(pixels, spec), spec.size)
    elif spec.interpolation == "nearest":
        resized = _by_nearest(_middle(pixels, spec), spec.size)
    elif spec.interpolation == "bilinear-plain":
        resized = _by_linear(_middle(pixels, spec), spec.size)
    else:
        resized = _as_torchvision(pixels, spec)
    if (resized.ndim == 3) != (spec.channels == 3):
        resized = cv2.cvtColor(resized, cv2.COLOR_GRAY2RGB if spec.channels == 3 else cv2.COLOR_RGB2GRAY)
    return np.asarray(resized, np.uint8).reshape(spec.size, spec.size, spec.channels)


def _middle(pixels: Pixels, spec: PixelInput) -> Pixels:
    """The part of the picture that the member sees."""
    height, width = pixels.shape[:2]
    if spec.fit == "crop":
        height = width = min(height, width)
    height = math.ceil(height * spec.crop_pct)
    width = math.ceil(width * spec.crop_pct)
    top = (pixels.shape[0] - height) // 2
    left = (pixels.shape[1] - width) // 2
    return pixels[top : top + height, left : left + width]


def _by_area(pixels: Pixels, size: int) -> Pixels:
    height, width = pixels.shape[:2]
    # INTER_AREA averages only when no side grows, so shrinking and enlarging are separate steps.
    if max(height, width) > size:
        shrunk = (min(width, size), min(height, size))
        pixels = cast(Pixels, cv2.resize(pixels, shrunk, interpolation=cv2.INTER_AREA))
    if min(height, width) < size:
        # Not the exact variant, although ARM rounds this one a little differently: stored models were fitted
        # on it, and the other moves their probabilities by up to 0.02.
        pixels = cast(Pixels, cv2.resize(pixels, (size, size), interpolation=cv2.INTER_LINEAR))
    return pixels


def _by_linear(pixels: Pixels, size: int) -> Pixels:
    """As tf.image.resize, without antialiasing. INTER_LINEAR would round differently on ARM and on x86."""
    return cast(Pixels, cv2.resize(pixels, (size, size), interpolation=cv2.INTER_LINEAR_EXACT))


def _by_nearest(pixels: Pixels, size: int) -> Pixels:
    """The pixel under each centre, as in Keras. OpenCV's nearest filters pick a neighbour of it."""
    rows, columns = ((2 * np.arange(size) + 1) * length // (2 * size) for length in pixels.shape[:2])
    return cast(Pixels, pixels.take(rows, axis=0).take(columns, axis=1))


def _as_torchvision(pixels: Pixels, spec: PixelInput) -> Pixels:
    """Its Resize and CenterCrop. OpenCV's filters differ enough to change a network's labels."""
    from PIL import Image

    shorter = min(pixels.shape[:2])
    edges = []
    for length in pixels.shape[:2]:
        resized = spec.resized * length // shorter if spec.fit == "crop" else spec.resized
        start = round((resized - spec.size) / 2)
        edges.append((start * length / resized, (start + spec.size) * length / resized))
    (top, bottom), (left, right) = edges
    # Only the part that is kept is resized, since a long and narrow picture would become enormous.
    resample = Image.Resampling[spec.interpolation.upper()]
    return np.array(
        Image.fromarray(pixels).resize((spec.size, spec.size), resample, (left, top, right, bottom))
    )
