"""What a file says of how to show it: its EXIF orientation and its ICC colour profile.

Pillow is imported only for a file that has either. Metadata that is damaged counts as none, as it does to
the viewer in which the user saw the picture.
"""

import io
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from .picture import Pixels
from .privacy import quietly

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_ORIENTATION = 274
_SRGB_TOLERANCE = 3  # The levels by which the many profiles of sRGB differ from each other.


def orientation_of(exif: bytes) -> int:
    """EXIF's number, from 1 to 8, for the turn that makes the picture upright."""
    if not exif:
        return 1
    from PIL import Image

    tags = Image.Exif()
    with quietly():
        try:
            tags.load(exif)
            orientation = tags.get(_ORIENTATION)
        except Exception:  # Pillow raises every type on a bad block.
            return 1
    return orientation if isinstance(orientation, int) and 1 <= orientation <= 8 else 1


def changes_colours(profile: bytes) -> bool:
    """Whether `profile` describes an RGB space other than sRGB."""
    return profile[16:20] == b"RGB " and _transform(profile) is not None


def to_srgb(rgb: Pixels, profile: bytes) -> Pixels:
    """H×W×3 pixels in the space of `profile`, as an sRGB screen shows them."""
    transform = _transform(profile)
    return rgb if transform is None else _apply(transform, rgb)


@lru_cache(maxsize=4)
def _transform(profile: bytes) -> "ImageCmsTransform | None":
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB"), "RGB", "RGB"
        )
    except (ImageCms.PyCMSError, OSError):
        return None
    levels = np.arange(0, 256, 51, dtype=np.uint8)
    colours = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(1, -1, 3)
    change = np.abs(_apply(transform, colours).astype(int) - colours).max()
    return transform if change > _SRGB_TOLERANCE else None


def _apply(transform: "ImageCmsTransform", rgb: Pixels) -> Pixels:
    from PIL import Image

    return np.array(transform.apply(Image.fromarray(rgb)))
