"""The one way from a path, encoded bytes or an array to pixels."""

import os
from collections.abc import Generator
from contextlib import closing

import cv2
import numpy as np

from ..errors import ImageError, SettingError
from .causes import discreetly, with_cause
from .depth import flatten
from .files import Content, read_bytes
from .formats import SIGNATURE_BYTES, identify
from .jpeg import read_jpeg
from .limits import check_length, check_size
from .memory import no_memory
from .opencv import read_png
from .picture import Channels, Frame, Picture, ReadOptions, Samples, Source
from .request import Frames, Request

_UNSUPPORTED = ("JPEG XL", "Photoshop", "OpenEXR")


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
    whose message leaves the path to the caller. So is a file of several frames, which `frames` reads.
    """
    (picture,) = _pictures(source, Request(size, grey, options), channels, several=False)
    return picture


def frames(
    source: Source,
    *,
    size: int | None = None,
    grey: bool = False,
    channels: Channels | None = None,
    options: ReadOptions = ReadOptions(),  # noqa: B008 (it is frozen)
    start: int = 0,
) -> Generator[Picture, None, None]:
    """As `decode`, but lazily, and with a picture for each frame of a DICOM file or page of a TIFF.

    `start` is the first frame to give. A damaged frame raises `ImageError` in its turn, and is the last.
    """
    return _pictures(source, Request(size, grey, options, start), channels, several=True)


def study_of(path: str | os.PathLike[str]) -> str | None:
    """The StudyInstanceUID of a DICOM image, from its tags alone. None for any other file."""
    try:
        if identify(read_bytes(path, SIGNATURE_BYTES)) != "DICOM":
            return None
        from .dicom_tags import read_study

        with closing(with_cause("DICOM", lambda: Content(path, whole_if_small=False))) as content:
            return discreetly("DICOM", lambda: read_study(content))
    except ImageError:
        return None


def _pictures(
    source: Source, request: Request, channels: Channels | None, several: bool
) -> Generator[Picture, None, None]:
    if channels not in (None, "bgr", "rgb"):
        raise SettingError(f'channels must be "bgr" or "rgb", not {channels!r}')
    if isinstance(source, np.ndarray):
        _check_start(request.start, 1)
        yield _read_array(source, request, channels)
        return
    if isinstance(source, Frame):
        request = request._replace(start=source.number)
    with closing(with_cause("image", lambda: _content(source))) as content:
        kind = _kind(content)
        # OpenCV raises no Python warnings, so ordinary files leave the host's warning filters as they are.
        guarded = with_cause if kind in ("JPEG", "PNG") else discreetly
        found = guarded(kind, lambda: _read(content, request, kind))
        _check_start(request.start, found.total)
        count = 1 if isinstance(source, Frame) else found.total - request.start
        if count > 1 and not several:
            raise ImageError(
                "the file holds several frames or pages; export each as an image of its own", "unsupported"
            )
        for _ in range(count):
            yield guarded(kind, lambda: next(found.pictures))


def _check_start(start: int, total: int) -> None:
    if not 0 <= start < total:
        raise ImageError(f"there is no frame {start}; check whether the file has changed", "not_found")


def _content(source: object) -> Content:
    if isinstance(source, Frame):
        return Content(source.path, whole_if_small=False)
    if isinstance(source, str | os.PathLike):
        return Content(source)
    if isinstance(source, bytes | bytearray | memoryview):
        check_length(memoryview(source).nbytes)
        return Content(bytes(source))
    raise ImageError(
        f"a {type(source).__name__} cannot be read; give a path, the bytes of a file or a numpy array",
        "unsupported",
    )


def _kind(content: Content) -> str:
    kind = identify(content.signature)
    if kind is None:
        raise ImageError(
            "not an image in a supported format; give JPEG, PNG, TIFF, BMP, WebP or DICOM", "unsupported"
        )
    if kind in _UNSUPPORTED:
        raise ImageError(
            f"{kind} is not a supported format; convert the picture to PNG, TIFF or JPEG", "unsupported"
        )
    return kind


def _read(content: Content, request: Request, kind: str) -> Frames:
    """pydicom and Pillow are imported only for a file that needs them, since that delays the start."""
    if kind == "DICOM":
        from .dicom import read_dicom

        return read_dicom(content, request)
    if kind == "TIFF":
        from .tiff import read_tiff

        return read_tiff(content, request)
    check_length(content.length)
    if kind == "JPEG":
        return Frames(1, read_jpeg(content, request))
    if kind == "PNG":
        return Frames(1, read_png(content, request))
    from .pillow import read_with_pillow

    return Frames(1, read_with_pillow(content, request, kind))


def _read_array(array: Samples, request: Request, channels: Channels | None) -> Picture:
    if array.ndim != 2 and (array.ndim != 3 or array.shape[2] not in (1, 3, 4)):
        raise ImageError(
            f"expected one image of shape H×W or H×W×C with 1, 3 or 4 channels, not {array.shape}; "
            "put the channels last, and give frames one at a time"
        )
    check_size(*array.shape[:2])
    values = np.asarray(array)
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    if values.ndim == 3 and channels is None:
        raise ImageError('a colour array needs channels="bgr" (as from OpenCV) or channels="rgb"')
    try:
        pixels = request.finish(flatten(values, request.options.bits), channels)
        # A camera writes its next frame into the same buffer.
        return Picture(pixels.copy() if np.may_share_memory(pixels, array) else pixels)
    except (MemoryError, cv2.error):  # The values have been checked, so OpenCV fails only to allocate.
        raise no_memory() from None
