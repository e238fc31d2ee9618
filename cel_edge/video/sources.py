"""What kind of source a name stands for, what to call it, and how OpenCV opens it."""

import math
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import cv2

from ..errors import DataError
from ..images import Pixels
from ..images.formats import identify
from ..system.files import StrPath

# A clip is an image file that may have several frames, such as DICOM or TIFF.
Kind = Literal["file", "clip", "pipe", "camera", "stream"]

_USUAL_RATE = 30.0  # frames a second, for a source that gives no believable rate
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
# No match if an @ comes after the host, since it may be part of a password that has a / in it.
_HOST = re.compile(r"(?:[^/?#]*@)?((?:[\w.-]+|\[[0-9A-Fa-f:]+\])(?::\d+)?)(?:[/?#][^@]*)?")


class Frame(NamedTuple):
    number: int  # from 0, dropped frames included
    time: float  # seconds since the first frame
    pixels: Pixels  # H×W×3 BGR
    rate: float  # the source's frames a second


@dataclass(frozen=True)
class VideoSource:
    kind: Kind
    name: str  # safe to show
    target: int | str = field(repr=False)  # may hold a password
    backend: int

    def open(self, threads: int, open_seconds: float = 0, read_seconds: float = 0) -> cv2.VideoCapture:
        """FFmpeg gives up after these times, or after its own if they are 0."""
        if self.backend == cv2.CAP_GSTREAMER and not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
            raise DataError(
                f"{self.name}: this OpenCV has no GStreamer, as no wheel from pip does; "
                "give the camera's index or the stream's address, or install an OpenCV built with it",
                "unsupported",
            )
        settings = []
        if self.backend == cv2.CAP_FFMPEG:  # the others refuse to open with settings that they do not know
            settings = [cv2.CAP_PROP_N_THREADS, threads]
            if open_seconds:
                settings += [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, math.ceil(1000 * open_seconds)]
            if read_seconds:
                settings += [cv2.CAP_PROP_READ_TIMEOUT_MSEC, math.ceil(1000 * read_seconds)]
        try:
            capture = cv2.VideoCapture(self.target, self.backend, settings)
        except cv2.error:  # its text may quote the address
            raise self.unreadable() from None
        if not capture.isOpened():
            raise self.unreadable()
        return capture

    def unreadable(self) -> DataError:
        advice = {
            "file": "it is no video, is cut off, or has a codec that OpenCV lacks; copy or export it again",
            "pipe": "send a format that needs no seeking, such as MPEG-TS or Matroska",
            "camera": "check that it is plugged in, that you may use it, and that no other program does",
            "stream": "check the address, the password and the network",
        }
        return DataError(f"{self.name}: gives no frames; {advice[self.kind]}")


def locate(source: int | StrPath) -> VideoSource:
    """A camera's index or device, a stream's address, a GStreamer pipeline, a pipe, - or a file."""
    text = str(source) if isinstance(source, int) else os.fspath(source)
    if re.fullmatch("[0-9]{1,4}", text):
        return VideoSource("camera", f"camera {text}", int(text), cv2.CAP_ANY)
    if text == "-":
        return VideoSource("pipe", "standard input", "pipe:0", cv2.CAP_FFMPEG)
    # The backend is always named: OpenCV would try each in turn, and some print the address as they fail.
    if os.path.exists(text):  # noqa: PTH110 (Path.exists raises on a long address, and quotes it)
        path = Path(text)
        if path.is_char_device():
            return VideoSource("camera", text, opencv_path(path), cv2.CAP_V4L2)
        if path.is_fifo():
            return VideoSource("pipe", text, opencv_path(path), cv2.CAP_FFMPEG)
        if _is_image(text):
            return VideoSource("clip", text, text, cv2.CAP_ANY)
        return VideoSource("file", text, opencv_path(path), cv2.CAP_FFMPEG)
    if scheme := _SCHEME.match(text):
        # The path and the query go too, as cameras take passwords and keys there.
        host = _HOST.fullmatch(text, scheme.end())
        return VideoSource("stream", scheme[0] + (host[1] if host else "..."), _utf8(text), cv2.CAP_FFMPEG)
    if " ! " in text:
        return VideoSource("stream", "GStreamer pipeline", _utf8(text), cv2.CAP_GSTREAMER)
    name = "the source" if re.search("[@?=]|:/", text) else text  # it may be a mistyped address
    raise DataError(
        f"{name}: no such file; give a video file, a camera's index or an address like rtsp://...",
        "not_found",
    )


def _is_image(name: str) -> bool:
    """FFmpeg would read one as a video, without the decoder's care for depth and damage."""
    try:
        with Path(name).open("rb") as file:
            kind = identify(file.read(1024))
    except OSError as error:
        raise DataError(f"{name}: cannot be read ({error.strerror}); give a video file") from error
    return kind is not None and Path(name).suffix.lower() not in (".mjpeg", ".mjpg")


def opencv_path(path: Path) -> str:
    """Absolute, so that FFmpeg never takes the start of a name with a colon for a protocol."""
    return _utf8(str(path.absolute()))


def _utf8(text: str) -> str:
    if re.search("[\ud800-\udfff]", text):  # these crash OpenCV's bindings
        raise DataError("OpenCV cannot open a name that is not valid UTF-8; rename the video or its folder")
    return text


def frame_rate(capture: cv2.VideoCapture) -> float:
    return believable(capture.get(cv2.CAP_PROP_FPS))


def believable(rate: float) -> float:
    return rate if 0.01 <= rate <= 1000 else _USUAL_RATE
