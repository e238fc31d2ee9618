"""What the decoder is given and what it returns."""

import operator
import os
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..errors import SettingError

Pixels = NDArray[np.uint8]
"""H×W grey or H×W×3 RGB, C-contiguous."""

Samples = NDArray[Any]
"""H×W or H×W×C values as a file or a caller gives them, of any depth."""


@dataclass(frozen=True)
class Frame:
    """One frame of a DICOM or TIFF file, counted from 0, as a source of its own."""

    path: str
    number: int


Source = str | os.PathLike[str] | Frame | bytes | bytearray | memoryview | np.ndarray[Any, Any]
Channels = Literal["bgr", "rgb"]

Crop = tuple[int, int, int, int] | Literal["square", "none"]
"""X, Y, width and height in pixels of the upright full-size image, or its centre square.

"none" is the whole image, even for a model that remembers a crop.
"""


@dataclass(frozen=True)
class ReadOptions:
    """`bits`: how many bits of a 16-bit file or array the device uses. `crop`: the part to classify."""

    bits: int | None = None
    crop: Crop | None = None

    def __post_init__(self) -> None:
        if self.bits is not None and self.bits not in range(8, 17):
            raise SettingError(f"bits must be a whole number from 8 to 16, not {self.bits!r}")
        if self.crop is None or (isinstance(self.crop, str) and self.crop in ("square", "none")):
            return
        problem = (
            f'crop must be "square", "none" or X,Y,W,H in pixels, with W and H above 0, not {self.crop!r}'
        )
        try:
            x, y, width, height = map(operator.index, self.crop)
        except (TypeError, ValueError):
            raise SettingError(problem) from None
        if min(x, y) < 0 or min(width, height) < 1:
            raise SettingError(problem)
        # A list or numpy integers would make equal options differ, in hashes and in JSON.
        object.__setattr__(self, "crop", (x, y, width, height))


@dataclass(frozen=True)
class Picture:
    """Decoded pixels. Only DICOM gives the identifiers, and they stay out of logs."""

    pixels: Pixels
    instance_uid: str | None = field(default=None, repr=False)
    patient: str | None = field(default=None, repr=False)
    frame: int | None = None  # from 0; None in a file of one frame
    study_uid: str | None = field(default=None, repr=False)
    sop_class_uid: str | None = field(default=None, repr=False)
    for_processing: bool = False  # a detector's raw data, which looks unlike the picture made from it
    seconds: float | None = None  # from one frame of a clip to the next, where the file says
