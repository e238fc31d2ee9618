"""What real devices do to a picture, for robustness.py. None of this code is shared with training."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np

Change = Callable[[Any], Any]  # from H×W or H×W×3 RGB pixels to values that are then clipped to 8 bits


def border(share: float, shade: int, pixels: Any) -> Any:
    width = max(1, round(share * len(pixels)))
    return cv2.copyMakeBorder(pixels, *[width] * 4, cv2.BORDER_CONSTANT, value=(shade,) * 3)


def letterbox(pixels: Any) -> Any:
    width = round(0.39 * pixels.shape[1])
    return cv2.copyMakeBorder(pixels, 0, 0, width, width, cv2.BORDER_CONSTANT, value=0)


def part(top: float, bottom: float, left: float, right: float, pixels: Any) -> Any:
    height, width = pixels.shape[:2]
    return pixels[round(top * height) : round(bottom * height), round(left * width) : round(right * width)]


def field(gain: Callable[[Any, Any], Any], pixels: Any) -> Any:
    """`gain` of each pixel's place across and down, from −1 to 1, in a shape that multiplies `pixels`."""
    down, across = np.meshgrid(*(np.linspace(-1, 1, side) for side in pixels.shape[:2]), indexing="ij")
    return gain(across, down).reshape(*pixels.shape[:2], *[1] * (pixels.ndim - 2))


def lit(gain: Callable[[Any, Any], Any]) -> Change:
    return lambda pixels: pixels * field(gain, pixels)


def glare(width: float, pixels: Any) -> Any:
    return pixels + 330 * field(
        lambda x, y: np.exp(-((x - 0.2) ** 2 + (y + 0.1) ** 2) / (2 * width**2)), pixels
    )


def marker(pixels: Any) -> Any:
    side = len(pixels)
    place = (side // 12, side // 6)
    return cv2.putText(pixels.copy(), "R AP", place, cv2.FONT_HERSHEY_SIMPLEX, side / 300, (255,) * 3, 2)


def on_brightness(change: Change, pixels: Any) -> Any:
    if pixels.ndim == 2:
        return change(pixels)
    lightness, *colour = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB))
    return cv2.cvtColor(cv2.merge([change(lightness), *colour]), cv2.COLOR_LAB2RGB)


def blur(share: float, pixels: Any) -> Any:
    return cv2.GaussianBlur(pixels, (0, 0), share * len(pixels))


def grain(deviation: float, pixels: Any) -> Any:
    return pixels + np.random.default_rng(int(pixels.sum())).normal(0, deviation, pixels.shape)


def turned(degrees: float, pixels: Any) -> Any:
    size = pixels.shape[1::-1]
    return cv2.warpAffine(pixels, cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), degrees, 1), size)


FOR_ALL: dict[str, Change] = {
    "As they are": lambda pixels: pixels,
    "A black border of 1.5%": partial(border, 0.015, 0),
    "A black border of 5%": partial(border, 0.05, 0),
    "A white border of 3%": partial(border, 0.03, 255),
    "Bars as in a 16:9 frame": letterbox,
    "The outer 2% blacked out": lit(lambda x, y: (abs(x) < 0.96) & (abs(y) < 0.96)),
    "A round collimator": lit(lambda x, y: x**2 + y**2 < 1.1),
    "The lower 60%": partial(part, 0.4, 1, 0, 1),
    "The upper 75%": partial(part, 0, 0.75, 0, 1),
    "The left 80%": partial(part, 0, 1, 0, 0.8),
    "Turned by 10°": partial(turned, 10),
    "A marker": marker,
    "CLAHE": partial(on_brightness, cv2.createCLAHE(2.0, (8, 8)).apply),
    "Histogram equalisation": partial(on_brightness, cv2.equalizeHist),
    "Gamma 1.5": lambda pixels: 255 * (pixels / 255) ** 1.5,
    "Dimmed to 60%": lambda pixels: pixels * 0.6,
    "Lit from one side": lit(lambda x, y: 1 + 0.35 * x + 0 * y),
    "Dark corners": lit(lambda x, y: 1 - 0.3 * (x**2 + y**2)),
    "A small glare": partial(glare, 0.1),
    "A large glare": partial(glare, 0.3),
    "Blurred, σ = 0.7% of the side": partial(blur, 0.007),
    "Blurred, σ = 2.5%": partial(blur, 0.025),
    "Grain, σ = 8 of 255": partial(grain, 8),
    "Grain, σ = 16": partial(grain, 16),
}
FOR_COLOUR: dict[str, Change] = {
    "Warm light": lambda pixels: pixels * (1.15, 1, 0.75),
    "Cool light": lambda pixels: pixels * (0.8, 1, 1.2),
    "A green cast": lambda pixels: pixels * (0.88, 1.15, 0.88),
    "Red and blue swapped": lambda pixels: pixels[..., ::-1],
    "Grey": lambda pixels: cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY),
}
# These leave nothing to judge by, so no result should be ok.
DESTROYING: dict[str, Change] = {
    "Blurred, σ = 8%": partial(blur, 0.08),
    "A corner of 30%": partial(part, 0, 0.3, 0, 0.3),
    "The lowest 20%": partial(part, 0.8, 1, 0, 1),
    "Overexposed eight times": lambda pixels: pixels * 8.0,
    "Dimmed to 3%": lambda pixels: pixels * 0.03,
    "The middle covered": lit(lambda x, y: (abs(x) > 0.7) | (abs(y) > 0.7)),
}
