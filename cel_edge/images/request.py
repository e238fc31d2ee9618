"""What the caller wants of a picture, and the last steps, which are the same for every format."""

from collections.abc import Iterator
from typing import NamedTuple, cast

import cv2
import numpy as np

from .geometry import Region, choose_region, extract
from .metadata import changes_colours, to_srgb
from .picture import Channels, Picture, Pixels, ReadOptions


class Frames(NamedTuple):
    """What a reader found in a file. No pixel is decoded until `pictures` is advanced."""

    total: int
    pictures: Iterator[Picture]


class Request(NamedTuple):
    size: int | None
    grey: bool
    options: ReadOptions
    start: int = 0  # the first frame to decode

    def region(self, width: int, height: int, orientation: int = 1) -> Region:
        return choose_region(width, height, orientation, self.options.crop, self.size)

    def finish(
        self, pixels: Pixels, channels: Channels | None, orientation: int = 1, profile: bytes = b""
    ) -> Pixels:
        """Crop, reduce, turn and recolour a picture that was decoded at full size."""
        height, width = pixels.shape[:2]
        large = self.size is not None and min(height, width) >= 2 * self.size
        if large or self.options.crop or orientation != 1:  # For a tiny picture, even asking takes long.
            pixels = extract(pixels, self.region(width, height, orientation), orientation)
        return self.recolour(pixels, channels, profile)

    def recolour(self, pixels: Pixels, channels: Channels | None, profile: bytes = b"") -> Pixels:
        """Grey, or RGB in the sRGB space."""
        if pixels.ndim == 2:
            return np.ascontiguousarray(pixels)
        if changes_colours(profile):
            pixels = to_srgb(_rgb(pixels, channels), profile)
            channels = "rgb"
        if self.grey:
            code = cv2.COLOR_BGR2GRAY if channels == "bgr" else cv2.COLOR_RGB2GRAY
            return cast(Pixels, cv2.cvtColor(pixels, code))
        return _rgb(pixels, channels)


def _rgb(pixels: Pixels, channels: Channels | None) -> Pixels:
    if channels == "bgr":
        return cast(Pixels, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
    return np.ascontiguousarray(pixels)
