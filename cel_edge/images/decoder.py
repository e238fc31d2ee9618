"""The one way from a path, encoded bytes or an array to pixels."""

import math
import os
from collections.abc import Iterator
from typing import cast

import cv2
import numpy as np

from ..errors import ImageError, SettingError
from .depth import flatten
from .files import read_bytes
from .formats import Encoded, identify
from .geometry import Region, choose_region, extract
from .headers import END_OF_IMAGE, JPEG_LOSSY, JPEG_SEQUENTIAL, Header, read_header
from .limits import check_length, check_size, damaged
from .picture import Channels, Picture, Pixels, ReadOptions, Samples, Source

# Flags for a JPEG at each scale: in colour, and luma only.
_JPEG_FLAGS = {
    1: (cv2.IMREAD_COLOR, cv2.IMREAD_GRAYSCALE),
    2: (cv2.IMREAD_REDUCED_COLOR_2, cv2.IMREAD_REDUCED_GRAYSCALE_2),
    4: (cv2.IMREAD_REDUCED_COLOR_4, cv2.IMREAD_REDUCED_GRAYSCALE_4),
    8: (cv2.IMREAD_REDUCED_COLOR_8, cv2.IMREAD_REDUCED_GRAYSCALE_8),
}
_JPEG_FILL = 128  # What libjpeg shows for blocks that have no data.


def decode(
    source: Source,
    *,
    size: int | None = None,
    grey: bool = False,
    channels: Channels | None = None,
    options: ReadOptions = ReadOptions(),  # noqa: B008 (it is frozen)
) -> Picture:
    """Upright 8-bit pixels in a new array: H×W for a grey source or with `grey`, else H×W×3 RGB.

    With `size`, the picture is reduced by the largest of 2, 4 and 8 that leaves both sides at least that
    long. `channels` is the order of a colour array. Whatever is wrong with `source` is an `ImageError`,
    whose message leaves the path to the caller.
    """
    if channels not in (None, "bgr", "rgb"):
        raise SettingError(f'channels must be "bgr" or "rgb", not {channels!r}')
    if isinstance(source, np.ndarray):
        pixels = _finish(flatten(_array(source, channels), options.bits), size, grey, channels, options)
        # A camera writes its next frame into the same buffer.
        return Picture(pixels.copy() if np.may_share_memory(pixels, source) else pixels)
    data = _encoded(source)
    kind = _kind(data)
    if kind == "DICOM":
        from .dicom import read_dicom  # pydicom takes longer to import than all the rest.

        whole = read_dicom(data, options.bits)
        return Picture(_finish(whole.pixels, size, grey, "rgb", options), whole.instance_uid, whole.patient)
    header = read_header(data, kind)
    grey = grey or header.grey
    if kind == "JPEG":
        return Picture(_jpeg(data, header, size, grey, options))
    samples = _imdecode(_without(data, header.skip), cv2.IMREAD_UNCHANGED, kind)
    pixels = flatten(samples, header.bits or options.bits, header.premultiplied)
    pixels = ~pixels if header.inverted else pixels
    return Picture(_finish(pixels, size, grey, "bgr", options, header.orientation))


def frames(
    source: Source,
    *,
    size: int | None = None,
    grey: bool = False,
    channels: Channels | None = None,
    options: ReadOptions = ReadOptions(),  # noqa: B008 (it is frozen)
) -> Iterator[Picture]:
    """As `decode`, but lazily and with a picture for each frame."""
    yield decode(source, size=size, grey=grey, channels=channels, options=options)


def _array(array: Samples, channels: Channels | None) -> Samples:
    if array.ndim != 2 and (array.ndim != 3 or array.shape[2] not in (1, 3, 4)):
        raise ImageError(
            f"expected one image of shape H×W or H×W×C with 1, 3 or 4 channels, not {array.shape}; "
            "put the channels last, and give frames one at a time"
        )
    check_size(*array.shape[:2])
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim == 3 and channels is None:
        raise ImageError('a colour array needs channels="bgr" (as from OpenCV) or channels="rgb"')
    return np.asarray(array)


def _encoded(source: object) -> bytes:
    if isinstance(source, str | os.PathLike):
        return read_bytes(source, vet=_vet)
    if isinstance(source, bytes | bytearray | memoryview):
        check_length(memoryview(source).nbytes)
        return bytes(source)
    raise ImageError(
        f"a {type(source).__name__} cannot be read; give a path, the bytes of a file or a numpy array"
    )


def _kind(data: Encoded) -> str:
    if kind := identify(data):
        return kind
    raise ImageError(
        "not an image in a supported format; give JPEG, PNG, TIFF, BMP, WebP or DICOM", "unsupported"
    )


def _vet(data: Encoded) -> None:
    kind = _kind(data)
    if kind == "DICOM":
        from .dicom import vet_dicom

        vet_dicom(data)
    else:
        read_header(data, kind)


def _without(data: bytes, ranges: tuple[tuple[int, int], ...]) -> bytes:
    if not ranges:
        return data
    edges, view = [0, *(edge for pair in ranges for edge in pair), len(data)], memoryview(data)
    return b"".join(view[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _imdecode(data: bytes, flags: int, kind: str) -> Samples:
    try:
        samples = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        samples = None
    if samples is None or samples.shape[2:] not in ((), (3,), (4,)):
        raise damaged(kind)
    return samples


def _jpeg(data: bytes, header: Header, size: int | None, grey: bool, options: ReadOptions) -> Pixels:
    if header.coding not in JPEG_LOSSY or header.bits != 8:
        raise ImageError("12-bit and lossless JPEG are read only inside DICOM; convert the picture to PNG")
    region = choose_region(header.width, header.height, header.orientation, options.crop, size)
    # libjpeg's boxes start at the stored corner. Where ours do not, it does only part of the reduction.
    scale = math.gcd(region.factor, region.x, region.y)
    flags = _JPEG_FLAGS[scale][grey] | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = _imdecode(data, flags, "JPEG")
    if (
        header.coding in JPEG_SEQUENTIAL
        and pixels.item(-1) == _JPEG_FILL
        and (pixels[-1] == _JPEG_FILL).all()
    ):
        # Cameras that lose data still write an end marker. Only then do bytes in its place show.
        continued = data[: data.rfind(END_OF_IMAGE)] + b"\x55" * 4096
        if not np.array_equal(pixels, _imdecode(continued, flags, "JPEG")):
            raise damaged("JPEG")
    region = Region(*[value // scale for value in region])
    return _recolour(extract(pixels, region, header.orientation), grey, "bgr")


def _finish(
    pixels: Pixels,
    size: int | None,
    grey: bool,
    channels: Channels | None,
    options: ReadOptions,
    orientation: int = 1,
) -> Pixels:
    region = choose_region(pixels.shape[1], pixels.shape[0], orientation, options.crop, size)
    return _recolour(extract(pixels, region, orientation), grey, channels)


def _recolour(pixels: Pixels, grey: bool, channels: Channels | None) -> Pixels:
    if pixels.ndim == 3 and grey:
        code = cv2.COLOR_BGR2GRAY if channels == "bgr" else cv2.COLOR_RGB2GRAY
        return cast(Pixels, cv2.cvtColor(pixels, code))
    if pixels.ndim == 3 and channels == "bgr":
        return cast(Pixels, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
    return np.ascontiguousarray(pixels)
