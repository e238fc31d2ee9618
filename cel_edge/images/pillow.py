"""Read BMP, WebP, GIF, AVIF, HEIC, JPEG 2000 and Netpbm files with Pillow."""

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import BinaryIO

import numpy as np
from PIL import Image

from ..errors import ImageError, needs_extra
from .depth import flatten
from .files import Content
from .limits import MAX_PIXELS, animation, check_size, too_many_pixels
from .memory import require_memory, room_for
from .metadata import orientation_of
from .opencv import imdecode
from .picture import Picture, Samples
from .request import Request

# Each format's own reader, since Image.open would try formats that a host app has registered.
_READERS = {
    "BMP": ("PIL.BmpImagePlugin", "BmpImageFile"),
    "WebP": ("PIL.WebPImagePlugin", "WebPImageFile"),
    "GIF": ("PIL.GifImagePlugin", "GifImageFile"),
    "AVIF": ("PIL.AvifImagePlugin", "AvifImageFile"),
    "HEIC": ("pi_heif", "HeifImageFile"),
    "JPEG 2000": ("PIL.Jpeg2KImagePlugin", "Jpeg2KImageFile"),
    "Netpbm": ("PIL.PpmImagePlugin", "PpmImageFile"),
}
_GREY_MODES = ("1", "L", "LA")
_DEEP_MODES = ("I", "F", "I;16", "I;16B", "I;16L", "I;16N")
_STRIP_PIXELS = 1 << 18


def read_with_pillow(content: Content, request: Request, kind: str) -> Iterator[Picture]:
    image = _open(content, kind)
    by_opencv = _better_by_opencv(kind, image.mode)
    bytes_per_pixel = 2 if image.mode in _DEEP_MODES else len(image.getbands())
    decoded_bytes = check_size(*image.size, bytes_per_pixel)
    if kind != "HEIC" and getattr(image, "is_animated", False):  # Of a burst in HEIC, one is the picture.
        raise animation()
    if image.mode in _GREY_MODES:
        request = request._replace(grey=True)
    orientation = orientation_of(image.info.get("exif") or b"")
    profile = image.info.get("icc_profile") or b""
    with room_for(content.length + decoded_bytes):
        if by_opencv:
            del image
            samples = imdecode(content.whole())
        else:
            samples = samples_of(image)
            del image
        pixels = flatten(samples, request.options.bits)
        del samples
        pixels = request.finish(pixels, "bgr" if by_opencv else "rgb", orientation, profile)
    yield Picture(pixels)


def _better_by_opencv(kind: str, mode: str) -> bool:
    if kind == "WebP":
        return True  # It takes half the time.
    # Pillow would rescale these formats' deeper values, and keep only the top 8 bits of their colours.
    return kind in ("JPEG 2000", "Netpbm") and mode in ("RGB", "I", "I;16")


def samples_of(image: Image.Image) -> Samples:
    """Grey, RGB or RGBA values. They are taken in strips, since Pillow copies what it hands over twice."""
    image.load()
    mode = _plain_mode(image)
    width, height = image.size
    rows = max(1, _STRIP_PIXELS // width)
    samples = None
    for top in range(0, height, rows):
        strip = image.crop((0, top, width, min(top + rows, height)))
        values = np.asarray(strip if strip.mode == mode else strip.convert(mode))
        if samples is None:
            samples = np.empty((height, *values.shape[1:]), values.dtype.newbyteorder("="))
        samples[top : top + rows] = values
    assert samples is not None
    return samples


def _plain_mode(image: Image.Image) -> str:
    if image.mode in _DEEP_MODES:
        return image.mode
    if image.has_transparency_data:
        return "RGBA"
    return "L" if image.mode in _GREY_MODES else "RGB"


def _open(content: Content, kind: str) -> Image.Image:
    module, name = _READERS[kind]
    try:
        reader: Callable[[BinaryIO], Image.Image] = getattr(import_module(module), name)
    except ImportError:
        raise ImageError(needs_extra(kind, "heic"), "missing_extra") from None
    try:
        return reader(content.file)
    except Image.DecompressionBombError:
        raise too_many_pixels() from None
    except OSError:
        # libwebp allocates two RGBA canvases before it tells their size, and fails alike for every reason.
        if kind == "WebP" and 8 + int.from_bytes(content.head(8)[4:], "little") <= content.length:
            require_memory(2 * 4 * MAX_PIXELS)
        raise
